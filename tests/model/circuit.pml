/* Models a circuit (proto/ledger/circuit.c, proto/channel/circuit_delivery.c, client/src/channel/
 * circuit.c, client/src/slots/circuit_end.c): a sender, a receiver and a third party. The sender may
 * open it before any send, and again after each end.
 *
 * channel.pml checks the ring, so here an ordinary send or receive is one step, and neither the ring
 * nor the entries wrap round. A slot's bytes are the number of its message. */

#if defined(EVICTION) /* a report drains the circuit, while one slot goes round */
#define SLOTS 1
#define MESSAGES 3
#define HALTS NOBODY
#elif defined(DELIVERY) /* the daemon ends the circuit, and halts, with two slots under way */
#define SLOTS 2
#define MESSAGES 2
#define HALTS THIRD
#elif defined(SLEEPING) /* the receiver sleeps when it finds nothing */
#define SLOTS 2
#define MESSAGES 3
#define HALTS NOBODY
#elif defined(MISUSE) /* another of the sender's threads releases one of its handles */
#define SLOTS 1
#define MESSAGES 2
#define HALTS NOBODY
#elif defined(SENDER_HALTS)
#define SLOTS 2
#define MESSAGES 3
#define HALTS SENDER
#elif defined(RECEIVER_HALTS)
#define SLOTS 2
#define MESSAGES 3
#define HALTS RECEIVER
#endif

#include "common.pml"
#include "buffer.pml"

#define SENDER 1
#define RECEIVER 2
#define THIRD 3

/* An entry, or a cell of the ring, is a handle. None is 0. */
#define HANDLE(index, issue) ((issue) * 2 + (index))
#define slot_of(h) ((h) & 1)
#define issue_of(h) ((h) >> 1)
#define later(h, issues) ((h) + 2 * (issues))

/* The ends' words. */
#define COUNTS(top, middle, low) ((top) * 16 + (middle) * 4 + (low))
#define sent_in(x) ((x) >> 4)
#define retaken_in(x) ((x) >> 2 & 3)
#define resent_in(x) ((x) & 3)
#define received_in(x) ((x) >> 2 & 3)
#define freed_in(x) ((x) & 3)
#define UNDECIDED(number) (128 + (number))
#define HAS_LEFT NONE
#define JOINED 128

short word[SLOTS];
byte bytes[SLOTS], route[SLOTS];
byte gate, name, member = HAS_LEFT, ring_tail; /* a name is an epoch; `member` is `receiver` in the C */
byte sender_word, receiver_word, senders_verdict, receivers_verdict;
byte entry[MESSAGES + 1], stamps; /* a bit for each entry */
byte senders_store = NONE, receivers_store = NONE;
byte cell[MESSAGES + 1], head, tail;
bool is_wanted;

byte holder[SLOTS], latest[SLOTS]; /* ghost */
byte begun, finished, arrived;     /* ghost: the number of the last message that has */
byte senders_handle, misused;      /* ghost */
bool is_asleep, is_due;            /* ghost */

property(one_holder);
property(no_false_report);
property(once_and_in_order);
property(sent_arrives);
property(receiver_is_woken);
property(tail_is_right);
property(nothing_lost);

proctype processors() {
    do
    :: d_step { senders_store != NONE -> flush(senders_store, sender_word) }
    :: d_step { receivers_store != NONE -> flush(receivers_store, receiver_word) }
    od
}

inline flush_of(who) {
    if
    :: who == SENDER -> flush(senders_store, sender_word)
    :: who == RECEIVER -> flush(receivers_store, receiver_word)
    :: else
    fi
}

/* ---- For anyone ---- */

#define is_undecided(which) (which == UNDECIDED(epoch(g)))

inline decide(which, from) {
    if
    :: d_step { is_undecided(which) -> x = from }
       d_step { if :: is_undecided(which) -> which = x :: else fi; x = 0 }
    :: !is_undecided(which)
    fi
}

inline write_back() {
    if
    :: word[slot_of(x)] != w
    :: else ->
       if
       :: at == sent_in(s) -> word[slot_of(x)] = with(w, SENDER, HELD)
       :: at < retaken_in(s) -> word[slot_of(x)] = WORD(issue_of(x) + 2, SENDER, HELD)
       :: at >= retaken_in(s) && at < freed_in(r) -> word[slot_of(x)] = WORD(issue_of(x) + 1, NOBODY, FREE)
       :: at >= freed_in(r) && at < received_in(r) -> word[slot_of(x)] = WORD(issue_of(x) + 1, RECEIVER, HELD)
       :: else ->
          word[slot_of(x)] = WORD(issue_of(x), NOBODY, QUEUED);
          route[slot_of(x)] = t + at - received_in(r)
       fi
    fi
}

#ifdef EPOCH_NOT_CHECKED
#define is_still true
#else
#define is_still (epoch(gate) == epoch(g))
#endif

#ifdef JOINING_SLOT_FORGOTTEN
#define has_entry (is_going && at < sent_in(s))
#else
#define has_entry (is_going && at <= sent_in(s))
#endif

#define is_cached (entry[at] && state(word[slot_of(entry[at])]) == CACHED)

/* What is read just before a look at the epoch is believed only if that is unchanged, and does not
 * change within an epoch. So such reads are one step with the look. */
inline evict() {
    d_step { flush_of(me); close_gate(); is_going = is_undecided(senders_verdict) || is_undecided(receivers_verdict) }
    if
    :: d_step {
           is_going -> is_going = false;
#ifndef NO_BARRIER
           flush_of(SENDER); flush_of(RECEIVER)
#endif
       }
#ifdef RECEIVER_DECIDED_FIRST
       decide(receivers_verdict, receiver_word);
       decide(senders_verdict, sender_word)
#else
       decide(senders_verdict, sender_word);
       decide(receivers_verdict, receiver_word)
#endif
    :: !is_going
    fi;
    atomic {
        /* Between two epochs the verdicts mean nothing, and no slot is cached. */
        is_going = is_still && senders_verdict < 128 && receivers_verdict < 128;
        if :: is_going -> s = senders_verdict; r = receivers_verdict; t = ring_tail; at = resent_in(s) :: else fi
    }
    do
    :: d_step { has_entry && is_cached -> x = entry[at]; w = word[slot_of(x)]; is_going = is_still }
       d_step { if :: is_going -> write_back() :: else fi; at++; x = 0; w = 0 }
    :: d_step { has_entry && !is_cached -> is_going = is_still; at++ }
    :: atomic {
           !has_entry ->
           if :: is_going -> clear_flags(epoch(g), (sent_in(s) -> UNDRAINED : UNDRAINED | UNDELIVERED)) :: else fi;
           g = 0; s = 0; r = 0; t = 0; at = 0; is_going = false;
           break
       }
    od
}

#define is_undelivered (epoch(gate) == n && gate & UNDELIVERED)

/* Ends the circuit whose name is `n`. */
inline end_circuit() {
    if :: is_undelivered -> evict() :: else fi;
    atomic {
        is_going = is_undelivered;
        if :: is_going -> s = sent_in(senders_verdict); r = received_in(receivers_verdict); t = ring_tail; at = r :: else fi
    }
#ifdef NAME_CLEARED_FIRST
    swap(name, n, 0);
#endif
    do
    :: d_step { is_going && at < s && cell[t + at - r] -> is_going = is_undelivered; at++ }
    :: d_step { is_going && at < s && !cell[t + at - r] -> is_going = is_undelivered; x = entry[at] }
       d_step { if :: is_going && !cell[t + at - r] -> cell[t + at - r] = x :: else fi; at++; x = 0 }
    :: !(is_going && at < s) -> break
    od;
#ifdef TAIL_BY_STORE
    atomic { if :: is_going -> tail = t + s - r :: else fi }
#else
    atomic { if :: is_going && tail < t + s - r -> tail = t + s - r :: else fi }
#endif
    d_step { if :: is_going -> clear_flags(n, UNDELIVERED) :: else fi; s = 0; r = 0; t = 0; at = 0; is_going = false }
    d_step { if :: name == n -> name = 0 :: else fi; n = 0 }
}

/* This is what ledger_word() does before it returns. */
inline settle(index) {
    do
    :: d_step { state(word[index]) == CACHED -> cached = word[index] }
       evict();
       atomic { check(nothing_lost, word[index] != cached); cached = 0 }
    :: state(word[index]) != CACHED -> break
    od
}

inline become_holder() {
    check(one_holder, (holder[slot_of(handle)] == NOBODY || misused == latest[slot_of(handle)]) &&
                          handle > latest[slot_of(handle)]);
    holder[slot_of(handle)] = me;
    latest[slot_of(handle)] = handle
}

#define is_held_by(who) (word[slot_of(handle)] == WORD(issue_of(handle), who, HELD))

inline release_in_ledger(who) {
    settle(slot_of(handle));
    atomic {
        flush_of(me);
        if
        :: is_held_by(who) -> word[slot_of(handle)] = WORD(issue_of(handle), NOBODY, FREE)
        :: else -> check(no_false_report, misused == handle)
        fi
    }
}

#define LOCALS byte g, n, s, r, t, x, at, handle; short w, cached; bool is_going

/* ---- The sender ---- */

inline senders_give_up() {
    evict();
    atomic { has_counted = senders_verdict == mine; end = 0; mine = 0 }
}

inline senders_commit() {
    d_step { flush(senders_store, sender_word); senders_store = mine }
    has_counted = gate & OPEN;
    if :: !has_counted -> senders_give_up() :: else fi
}

inline take_from_ledger() {
    d_step {
        flush_of(me);
        for (at : 0 .. SLOTS - 1) {
            if
            :: !handle && state(word[at]) == FREE ->
               word[at] = issued(word[at], me, HELD); handle = HANDLE(at, generation(word[at])); become_holder()
            :: else
            fi
        }
        skip; at = 0
    }
}

#define has_free (state(word[0]) == FREE || state(word[SLOTS - 1]) == FREE)
#define may_retake (end && freed_in(receiver_word) > retaken_in(mine))

/* In the C it evicts once it finds no slot. Here it may also wait, as if it had come later. */
inline acquire() {
    do
    :: handle -> break
    :: d_step { !handle && may_retake -> handle = later(entry[retaken_in(mine)], 2); mine = mine + COUNTS(0, 1, 0) }
       senders_commit();
       d_step { if :: has_counted -> become_holder() :: else -> handle = 0 fi; has_counted = false }
    :: atomic { !handle && has_free -> take_from_ledger() }
    od
}

inline open_circuit() {
    d_step { t = tail; is_going = !(gate & (UNDRAINED | UNDELIVERED)) }
    d_step {
#ifndef REOPENS_UNDER_RECEIVER
        is_going = is_going && (member == HAS_LEFT || !(member & JOINED));
#endif
        if :: is_going -> member = HAS_LEFT :: else fi
    }
    if
    :: is_going ->
       gate = GATE(epoch(gate) + 1, 0);
       d_step {
           stamps = 0; ring_tail = t; sender_word = 0; receiver_word = 0;
           end = epoch(gate) + 1; senders_verdict = UNDECIDED(end); receivers_verdict = UNDECIDED(end);
           member = end
       }
       gate = GATE(end, OPEN | UNDRAINED | UNDELIVERED);
       name = end
    :: else
    fi;
    d_step { t = 0; is_going = false }
}

inline send_on_circuit() {
    if
    :: resent_in(mine) != retaken_in(mine) && handle == later(entry[resent_in(mine)], 2) ->
       d_step { entry[sent_in(mine)] = handle; mine = mine + COUNTS(1, 0, 1); is_going = true }
    :: else ->
       d_step { is_going = is_held_by(SENDER); if :: is_going -> entry[sent_in(mine)] = handle :: else fi }
#ifndef JOINS_AT_CLOSED_GATE
       is_going = is_going && gate & OPEN;
#endif
       d_step {
           flush_of(me);
           is_going = is_going && is_held_by(SENDER);
           if
           :: is_going -> word[slot_of(handle)] = WORD(issue_of(handle), THIRD, CACHED); mine = mine + COUNTS(1, 0, 0)
           :: else
           fi
       }
    fi;
    if
    :: is_going ->
       is_going = false;
#ifdef STAMP_BEFORE_COMMIT
       stamps = stamps | 1 << sent_in(mine) - 1;
#endif
       senders_commit();
       /* This is a release store, so the word is seen first. */
       d_step { if :: end -> flush_of(me); stamps = stamps | 1 << sent_in(mine) - 1 :: else fi }
    :: else
    fi
}

inline send_on_ring() {
    settle(slot_of(handle));
    atomic {
        flush_of(me);
        if
        :: is_held_by(SENDER) ->
           do :: cell[tail] -> tail++ :: else -> break od;
           word[slot_of(handle)] = WORD(issue_of(handle), NOBODY, QUEUED);
           route[slot_of(handle)] = tail; cell[tail] = handle; tail++; has_counted = true
        :: else -> check(no_false_report, misused == handle); begun--
        fi
    }
    is_wanted = false
}

proctype sending() {
    byte me = SENDER, end, mine, round;
    bool has_counted, must_end;
    LOCALS;
    {
        for (round : 1 .. MESSAGES) {
            if
            :: !name && !end && !is_wanted ->
               open_circuit();
#ifndef OPENER_LOOKS_ONCE
               must_end = end && is_wanted
#endif
            :: else
            fi;
            if
            :: must_end -> n = end; senders_give_up(); end_circuit(); d_step { must_end = false; has_counted = false }
            :: else
            fi;
            acquire();
            atomic { begun++; bytes[slot_of(handle)] = begun; senders_handle = handle; holder[slot_of(handle)] = NOBODY }
            n = name;
            if :: n && n == end -> send_on_circuit() :: else fi;
            if
            :: n && !(has_counted && end) ->
               if :: end -> senders_give_up(); has_counted = false :: else fi;
               end_circuit()
            :: else -> n = 0
            fi;
            if :: !has_counted -> send_on_ring() :: else fi;
            d_step { finished = begun; handle = 0; has_counted = false }
            if :: end && !name && !(gate & OPEN) -> senders_give_up(); has_counted = false :: else fi
        }
    }
#if HALTS == SENDER
    unless { HALTED }
#endif
}

/* ---- The receiver ---- */

inline receivers_give_up() {
    evict();
    has_counted = receivers_verdict == mine;
    d_step { member = HAS_LEFT; end = 0; mine = 0 }
}

inline receivers_commit() {
    d_step { flush(receivers_store, receiver_word); receivers_store = mine }
    has_counted = gate & OPEN;
    if :: !has_counted -> receivers_give_up() :: else fi
}

inline arrive() {
    become_holder();
    check(once_and_in_order, bytes[slot_of(handle)] == arrived + 1);
    arrived++
}

inline receive_from_ring() {
    x = cell[head];
    check(sent_arrives, word[slot_of(x)] == WORD(issue_of(x), NOBODY, QUEUED) && route[slot_of(x)] == head);
    flush_of(me);
    word[slot_of(x)] = WORD(issue_of(x) + 1, me, HELD);
    handle = later(x, 1); head++; x = 0;
    arrive()
}

#define is_stamped (stamps >> received_in(mine) & 1)

/* Leaves `n` as it is if the circuit has to be ended, and otherwise 0. */
inline receive_from_circuit() {
    if
#ifdef JOINS_BEFORE_RING
    :: n != end ->
#else
    :: n != end && !cell[head] ->
#endif
       if :: end && !(gate & OPEN) -> receivers_give_up() :: else fi;
       d_step { if :: !end && member == n -> member = n | JOINED; end = n :: else fi; has_counted = false }
#ifdef HALF_DELIVERED_READS_EMPTY
    :: n != end && cell[head] -> n = 0
#endif
    :: else
    fi;
    if
    :: d_step { n && n == end && is_stamped -> handle = later(entry[received_in(mine)], 1); mine = mine + COUNTS(0, 1, 0) }
       receivers_commit();
       d_step { if :: has_counted -> arrive(); n = 0 :: else -> handle = 0 fi; has_counted = false }
    :: n && n == end && !is_stamped -> if :: gate & OPEN -> n = 0 :: else fi
    :: !n || n != end
    fi
}

inline release() {
    holder[slot_of(handle)] = NOBODY;
    if
    :: end && freed_in(mine) != received_in(mine) && handle == later(entry[freed_in(mine)], 1) ->
       mine++; receivers_commit()
    :: end && !(gate & OPEN) && freed_in(mine) == received_in(mine) -> receivers_give_up(); has_counted = false
    :: !end || freed_in(mine) == received_in(mine) && gate & OPEN
    :: end && freed_in(mine) != received_in(mine) /* out of turn, or on another thread */
    fi;
    if :: !has_counted -> release_in_ledger(RECEIVER) :: else fi;
    d_step { handle = 0; has_counted = false }
}

inline try_ring() { d_step { if :: cell[head] -> receive_from_ring() :: else fi } }

/* This is take_available(). poold_recv() has the same order. */
inline receive() {
#ifdef RING_BEFORE_NAME
    try_ring();
    if
    :: !handle && name ->
#else
    if
    :: name && tail <= head ->
#endif
       n = name;
       if
       :: n ->
          receive_from_circuit();
          if
          :: n -> if :: end == n -> receivers_give_up(); has_counted = false :: else fi; end_circuit(); try_ring()
          :: else
          fi
       :: else -> try_ring()
       fi
#ifdef RING_BEFORE_NAME
    :: else
#else
    :: else -> try_ring()
#endif
    fi
}

inline sleep() {
    is_wanted = true;
#ifndef SLEEPS_ON_CIRCUIT
    n = name;
    if
    :: n -> if :: end == n -> receivers_give_up(); has_counted = false :: else fi; end_circuit()
    :: else
    fi;
#endif
#ifdef SLEEPS_ON_CIRCUIT
    is_asleep = !cell[head];
#else
    is_asleep = !name && !cell[head];
#endif
    d_step { !is_asleep || !is_wanted -> is_asleep = false }
}

proctype receiving() {
    byte me = RECEIVER, end, mine;
    bool has_counted;
    LOCALS;
    {
        do
        :: arrived == MESSAGES -> break
        :: arrived < MESSAGES ->
#ifndef SLEEPING
           /* Polling in vain changes nothing. A message that it should find, it must. */
           d_step { cell[head] || name && (name != end || is_stamped || !(gate & OPEN)) -> is_due = finished > arrived }
#endif
           receive();
           if
           :: handle -> release()
           :: else ->
#ifdef SLEEPING
              sleep()
#else
              d_step { check(sent_arrives, !is_due); is_due = false }
#endif
           fi
        od
    }
#if HALTS == RECEIVER
    unless { HALTED }
#endif
}

/* ---- The third party ---- */

proctype disturbing() {
    byte me = THIRD;
    LOCALS;
    {
#if defined(EVICTION)
        gate & UNDRAINED -> evict()
#elif defined(DELIVERY)
        d_step { name -> n = name }
        end_circuit()
#elif defined(MISUSE)
        d_step { senders_handle -> handle = senders_handle; misused = handle }
        release_in_ledger(SENDER)
#else
        skip
#endif
    }
#if HALTS == THIRD
    unless { HALTED }
#endif
}

init {
    byte me = DAEMON, index;
    LOCALS;
    atomic {
        for (index : 0 .. SLOTS - 1) { word[index] = WORD(0, NOBODY, FREE) }
        run processors(); run sending(); run receiving(); run disturbing()
    }
#if HALTS == THIRD
    subject = STOPPED; /* for all that the others can tell, it is the same if it is killed */
#elif HALTS != NOBODY
    halt_subject();
#endif
#if HALTS == SENDER || HALTS == RECEIVER
    if
    :: subject == KILLED ->
       d_step { flush_of(HALTS) }
       evict();
       for (index : 0 .. SLOTS - 1) {
           d_step {
               if
               :: state(word[index]) == HELD && owner(word[index]) == HALTS ->
                  word[index] = with(word[index], NOBODY, FREE); holder[index] = NOBODY
               :: else
               fi
           }
       }
       n = name;
       if :: n -> end_circuit() :: else fi
    :: else
    fi;
#endif
    timeout;
    check(receiver_is_woken, !is_asleep || arrived == finished);
    check(sent_arrives, HALTS == RECEIVER || arrived >= finished);
    check(nothing_lost, HALTS == SENDER || HALTS == RECEIVER || misused || arrived == MESSAGES);
    /* Whoever comes now must find every slot, and every message that has not arrived. */
    if
    :: subject != STOPPED || HALTS == THIRD ->
       if :: gate & UNDRAINED -> evict() :: else fi;
#if HALTS != RECEIVER
       n = name;
       if :: n -> end_circuit() :: else fi;
#endif
       check(tail_is_right, !cell[tail] && tail >= head);
       for (index : 0 .. SLOTS - 1) {
           check(nothing_lost, state(word[index]) == FREE ||
                                   HALTS == RECEIVER && (name || state(word[index]) == QUEUED && route[index] >= head && route[index] < tail))
       }
    :: else
    fi
}
