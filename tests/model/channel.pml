/* Models one ring of a channel (proto/channel/ring.h, delivery.c and channel.c) and the batches of
 * client/src/channel/fast_path.c, with the daemon's reclaim (channel_settle_slot()).
 *
 * The ring has two cells, so that it soon wraps. The first two clients and the survivor start with
 * a slot each. Waiting is left out, since it uses the same doorbell as ledger.pml. */

#if defined(SEND) /* one sender halts, and a receiver sends back what it gets */
#define DEPTH 2
#define FIRST send()
#define SECOND send(); receive(); send(); receive(); send()
#elif defined(SENDERS) /* two senders race for a cell */
#define DEPTH 2
#define FIRST send()
#define SECOND send()
#define THIRD receive()
#elif defined(RECEIVERS) /* two receivers race, and the ring wraps under the one that halts */
#define DEPTH 2
#define QUEUED_AT_START 2
#define FIRST receive_either_way()
#define SECOND receive_either_way(); send(); receive(); send()
#elif defined(DROPPING) /* a sender makes room in a full ring while another receives */
#define DEPTH 1
#define QUEUED_AT_START 1
#define FIRST drop(); send()
#define SECOND receive(); send()
#endif
#ifndef QUEUED_AT_START
#define QUEUED_AT_START 0
#endif

#include "common.pml"

#define CELLS 2
#define SLOTS (3 + QUEUED_AT_START)
#define SURVIVOR 5
#define SPARE 2 /* the survivor's slot */

#define lap(position) (1 - (position) / CELLS % 2)
#define HANDLE(slot, w) (generation(w) * 8 + (slot))
#define CELL(position, handle) ((handle) * 2 + lap(position))
#define is_written(position, cell) ((cell) % 2 == lap(position))
#define slot_in(cell) ((cell) / 2 % 8)
#define is_queued(w) (state(w) == SENDING || state(w) == QUEUED)

short word[SLOTS];
byte route[SLOTS]; /* 1 + the cell, or 0 */
byte cells[CELLS];
byte head, tail;

byte committed, taken; /* ghosts: how many have gone in, and come out */
byte place[SLOTS];     /* ghost: 1 + its position while it is in the ring */

property(once_and_in_order);
property(sent_survives);
property(nobody_blocks);
property(nothing_lost);

#define LOCALS short w; byte mine = NONE, position, cell, next, count, known_head, tries; bool ok
#define forget() w = 0; position = 0; cell = 0; next = 0; count = 0; tries = 0

/* The survivor runs alone, so each of its loops must end after a few tries. */
inline another_try() {
    if :: me == SURVIVOR -> tries++; check(nobody_blocks, tries < 8) :: else fi
}

/* ---- Sending ---- */

inline ring_is_past(result) {
    if
    :: position - known_head < DEPTH -> result = false
    :: else -> atomic { known_head = head; result = position - known_head >= DEPTH }
    fi
}

inline write_cell() {
    d_step {
        if
#ifdef PUBLISH_BY_STORE
        :: true ->
#else
        :: cells[position % CELLS] == cell ->
#endif
           cells[position % CELLS] = CELL(position, HANDLE(mine, word[mine]));
           check(once_and_in_order, position == committed);
           check(sent_survives, committed - taken < CELLS);
           committed++; place[mine] = committed;
           ok = true
#ifdef ROUTE_AFTER_CELL
           ; next = mine
#endif
           ; mine = NONE
        :: else
        fi;
        cell = 0
    }
}

inline ring_publish() {
    do
    :: atomic { another_try(); position = tail }
       ring_is_past(ok);
       if :: atomic { ok -> ok = false; break } :: else fi;
       cell = cells[position % CELLS];
       if
#ifndef TAIL_READ_ONCE
       :: tail != position
#endif
       :: else ->
          if
          :: !is_written(position, cell) ->
#ifdef ROUTE_AFTER_CELL
             write_cell();
             if :: ok -> route[next] = 1 + position % CELLS :: else fi
#else
             route[mine] = 1 + position % CELLS;
             write_cell()
#endif
          :: else
          fi;
#ifdef NOBODY_MOVES_TAIL_FOR_OTHERS
          if :: ok -> swap(tail, position, position + 1) :: else fi;
#else
          swap(tail, position, position + 1);
#endif
          if :: ok -> break :: else fi
       fi
    od
}

/* The test for room before the hand-off only saves work, so it is left out. */
inline send() {
    if
    :: mine != NONE ->
       word[mine] = with(word[mine], me, SENDING);
       route[mine] = 0;
       ring_publish();
       if :: !ok -> route[mine] = 0; word[mine] = with(word[mine], me, HELD) :: else fi;
       atomic { forget(); ok = false }
    :: else
    fi
}

/* ---- Receiving ---- */

inline ring_peek() {
    do
    :: position = head;
       cell = cells[position % CELLS];
       if :: head == position -> break :: else fi
    od
}

inline ring_pass(passed) {
    d_step {
        if :: head < position + passed -> head = position + passed :: else fi;
        check(sent_survives, head <= taken)
    }
}

inline cell_word(at, from) {
    w = word[slot_in(from)];
    if
    :: is_queued(w) && HANDLE(slot_in(from), w) == from / 2 &&
       route[slot_in(from)] == 1 + (at) % CELLS
    :: else -> w = 0
    fi
}

inline take(from, is_held) {
    d_step {
        if
#ifdef RECEIVE_BY_STORE
        :: w != 0 ->
#else
        :: w != 0 && word[slot_in(from)] == w ->
#endif
           word[slot_in(from)] = (is_held -> issued(w, me, HELD) : with(w, me, BUSY));
           taken++;
           check(once_and_in_order, place[slot_in(from)] == taken);
           place[slot_in(from)] = 0;
           ok = true
        :: else -> ok = false
        fi;
        w = 0
    }
}

inline take_oldest(to_hold) {
    do
    :: another_try();
       ring_peek();
       if :: !is_written(position, cell) -> break :: else fi;
       cell_word(position, cell);
       if
#ifndef NOBODY_MOVES_HEAD_FOR_OTHERS
       :: w == 0 -> ring_pass(1)
#endif
       :: else ->
#ifdef PASS_BEFORE_TAKING
          ring_pass(1);
#endif
          take(cell, to_hold);
          if
          :: ok ->
             if
             :: to_hold -> atomic { mine = slot_in(cell); route[mine] = 0 }
             :: else -> word[slot_in(cell)] = with(word[slot_in(cell)], NOBODY, FREE)
             fi;
             ring_pass(1);
             break
          :: else
          fi
       fi
    od;
    atomic { forget(); ok = false }
}

inline receive() { take_oldest(true) }
inline drop() { take_oldest(false) }

/* Receives up to two cells with one move of the head, as the fast path does. */
inline receive_run() {
    ring_peek();
    cell = cells[position % CELLS];
    next = cells[(position + 1) % CELLS];
    if
    :: head == position ->
       do
       :: count < 2 && is_written(position + count, cell) ->
          cell_word(position + count, cell);
          take(cell, true);
          if
          :: atomic { ok -> mine = slot_in(cell); route[mine] = 0; cell = next; count++ }
          :: else -> break
          fi
       :: else -> break
       od;
       if :: count -> ring_pass(count) :: else fi
    :: else
    fi;
    atomic { forget(); ok = false }
}

inline receive_either_way() {
    if :: receive() :: receive_run() fi
}

/* ---- The daemon ---- */

inline channel_has(slot) {
    next = route[slot];
    position = head;
    atomic {
        position = position + (next - 1 + CELLS * 8 - position) % CELLS;
        ok = next && cells[position % CELLS] == CELL(position, HANDLE(slot, w));
#if defined(RECLAIM_ALL_SENDING)
        ok = false;
#elif defined(RECLAIM_TRUSTS_ROUTE)
        ok = next != 0;
#endif
        position = 0; next = 0
    }
}

proctype reaper() {
    byte me = DAEMON, slot;
    LOCALS;
    halt_subject();
    do
    :: subject == KILLED && slot < SLOTS ->
       if
       :: atomic { owner(word[slot]) == SUBJECT -> w = word[slot] }
          if :: state(w) == SENDING -> channel_has(slot) :: else fi;
          d_step {
              if
              :: word[slot] == w && ok -> word[slot] = with(w, NOBODY, QUEUED)
              :: word[slot] == w && !ok ->
                 check(sent_survives, !place[slot]);
                 word[slot] = with(w, NOBODY, FREE)
              :: else
              fi;
              w = 0; ok = false; slot++
          }
       :: else -> slot++
       fi
    :: else -> break
    od
}

/* ---- The scenario ---- */

#define CLIENT(id) byte me = id; LOCALS; mine = (id <= 2 -> id - 1 : NONE)

proctype first() {
    CLIENT(SUBJECT);
    { FIRST } unless { HALTED };
    atomic { forget(); mine = 0; known_head = 0; ok = false }
}

proctype second() { CLIENT(2); SECOND }
#ifdef THIRD
proctype third() { CLIENT(3); THIRD }
#endif

inline drain() {
    do :: mine = NONE; receive(); if :: mine == NONE -> break :: else fi od;
    check(nobody_blocks, taken == committed)
}

/* Once no process can move, a survivor must get all that was sent, and then a slot of its own. */
init {
    byte me = SURVIVOR, slot;
    LOCALS;
    atomic {
        word[0] = WORD(1, SUBJECT, HELD);
        word[1] = WORD(1, 2, HELD);
        word[SPARE] = WORD(1, SURVIVOR, HELD);
        for (slot : SPARE + 1 .. SLOTS - 1) {
            word[slot] = WORD(1, NOBODY, QUEUED);
            cells[tail] = CELL(tail, HANDLE(slot, word[slot]));
            tail++; committed++;
            route[slot] = tail; place[slot] = tail
        }
        run reaper();
        run second();
#ifdef THIRD
        run third();
#endif
        run first()
    }
    atomic {
        timeout;
        drain();
        mine = SPARE;
        send();
        check(nobody_blocks, mine == NONE);
        drain();
        for (slot : 0 .. SLOTS - 1) {
            check(nothing_lost, subject == STOPPED && owner(word[slot]) == SUBJECT ||
                                owner(word[slot]) != SUBJECT && !is_queued(word[slot]))
        }
    }
}
