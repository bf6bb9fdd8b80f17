/* Models the ledger (proto/ledger/acquire.c, release.c and markers.c), with the daemon's reclaim
 * (daemon/engine/reaper.c) and a shrink and growth (daemon/engine/resize.c).
 *
 * There are two layers of markers: one in `low` for each GROUP slots, and `top` over those. A
 * scenario gives each client a script. Client N starts with slot N - 1, if that is below USED. */

#if defined(HANDOVER) /* a release races a search that clears markers */
#define SLOTS 1
#define USED 1
#define FIRST release()
#define SECOND acquire(); release()
#elif defined(MARKERS) /* two releases and a search */
#define SLOTS 2
#define USED 2
#define FIRST release()
#define SECOND release()
#define THIRD acquire()
#elif defined(REUSE) /* two clients reuse two slots, with every way to take and to release */
#define SLOTS 2
#define USED 1
#define EVERY_WAY
#define FIRST release(); acquire()
#define SECOND acquire(); release(); acquire()
#elif defined(WAITING) /* two clients wait for one slot */
#define SLOTS 1
#define USED 1
#define FIRST release()
#define SECOND await(); release()
#define THIRD await()
#elif defined(RESIZE) /* the pool shrinks and grows under its clients */
#define SLOTS 2
#define USED 1
#define FIRST release()
#define SECOND await()
#endif
#ifndef GROUP
#define GROUP 1
#endif

#define GROUPS (SLOTS / GROUP)
#define DOORBELLS 1
#define WORKER 5
#define CLEAR 0
#define SET 1
#define token (me + 1)

#include "common.pml"
#include "wake.pml"

short word[SLOTS];
byte frontier = USED;
byte low[GROUPS], top;

byte user[SLOTS];   /* ghost: who may touch the bytes */
bool punched[SLOTS]; /* ghost: it has no memory */
byte unannounced = NONE; /* ghost: the slot that the subject is in the middle of */

property(one_holder);
property(memory_is_there);
property(nothing_lost);
property(free_is_found);
property(waiter_is_woken);

#define LOCALS short w; byte mine = NONE, found = NONE, at, limit, from, group, seen; DOORBELL_LOCALS

inline working_on(slot) {
    if :: me == SUBJECT -> unannounced = slot :: else fi
}

/* ---- markers.c ---- */

inline markers_repair(slot) {
    low[slot / GROUP] = token;
    top = token;
    swap(top, token, SET);
    swap(low[slot / GROUP], token, SET)
}

inline markers_set(slot) {
    if
#ifdef RELEASE_TRUSTS_TOKEN
    :: low[slot / GROUP] != CLEAR
#else
    :: low[slot / GROUP] == SET
#endif
    :: else ->
#ifdef SET_WITHOUT_TOKEN
       low[slot / GROUP] = SET;
#else
       low[slot / GROUP] = token;
#endif
       if :: top == SET :: else -> top = token; swap(top, token, SET) fi;
       swap(low[slot / GROUP], token, SET)
    fi
}

inline first_free_in_group(start, result) {
    atomic { at = start; limit = ((group + 1) * GROUP < frontier -> (group + 1) * GROUP : frontier) }
    do
    :: atomic { at < limit && state(word[at]) != FREE -> at++ }
    :: atomic { else -> result = (at < limit -> at : NONE); at = 0; limit = 0; break }
    od
}

inline first_marked_group(result) {
    do
    :: atomic { at < GROUPS && low[at] == CLEAR -> at++ }
    :: atomic { else -> result = (at < GROUPS -> at : NONE); at = 0; break }
    od
}

/* These two make up try_clear(), with a second search between them whose result is in `seen`. */
inline claim_marker(marker) {
    seen = marker;
    atomic {
        if :: seen != CLEAR && marker == seen -> marker = token; seen = NONE :: else -> seen = 0 fi
    }
}

inline clear_marker(marker) {
    atomic {
#ifdef CLEAR_BY_STORE
        if :: seen == NONE -> marker = CLEAR :: else fi;
#else
        if :: seen == NONE && marker == token -> marker = CLEAR :: else fi;
#endif
        seen = 0
    }
}

/* A search that began in the middle of what a marker covers tries to clear it only after one more
 * look. That look is left out here, and may have either result. */
inline search_group() {
    first_free_in_group(from, found);
    if
    :: found != NONE || from != group * GROUP
    :: found == NONE ->
       claim_marker(low[group]);
#ifndef CLEAR_WITHOUT_LOOKING
       if :: seen == NONE -> first_free_in_group(group * GROUP, seen) :: else fi;
#endif
       clear_marker(low[group])
    fi
}

inline markers_find() {
    if
    :: atomic { from < SLOTS && top != CLEAR -> group = from / GROUP; is_partial = from > 0 }
       do
       :: found == NONE && group < GROUPS ->
          if :: low[group] == CLEAR :: else -> search_group() fi;
          atomic { group++; from = group * GROUP }
       :: atomic { else -> group = 0; from = 0; break }
       od;
       if
       :: found != NONE || is_partial
       :: found == NONE ->
          claim_marker(top);
          if :: seen == NONE -> first_marked_group(seen) :: else fi;
          clear_marker(top)
       fi
    :: else
    fi
}

/* ---- acquire.c ---- */

inline take_at(slot) {
    if
    :: atomic { state(word[slot]) == FREE -> w = word[slot] }
       d_step {
           if
#ifdef TAKE_BY_STORE
           :: true ->
#else
           :: word[slot] == w ->
#endif
              word[slot] = issued(w, me, HELD);
              mine = slot;
              check(one_holder, user[slot] == NOBODY);
              check(memory_is_there, !punched[slot]);
              user[slot] = me
           :: else
           fi;
           w = 0
       }
    :: else
    fi
}

inline take_used() {
    do
    :: markers_find();
       if :: atomic { found == NONE -> from = 0; is_partial = false; break } :: else fi;
       take_at(found);
       atomic {
           from = found + 1; found = NONE; is_partial = false;
           if :: mine != NONE -> from = 0; break :: else fi
       }
    od
}

inline take_unused() {
    do
    :: mine == NONE ->
       at = frontier;
       if
       :: at == SLOTS -> break
       :: at < SLOTS && state(word[at]) != FREE -> if :: frontier == at -> break :: else fi
       :: else ->
          if
          :: atomic { frontier == at -> frontier++; working_on(at) }
             take_at(at)
          :: else
          fi
       fi
    :: else -> break
    od;
    at = 0
}

inline acquire() {
#ifdef EVERY_WAY /* a hint may name any used slot, and a cursor start anywhere */
    if :: take_at(0) :: frontier > 1 -> take_at(1) :: from = 1; take_used() :: skip fi;
#endif
    if :: mine == NONE -> take_used() :: else fi;
    take_unused()
}

/* Models wait_for_slots() in client/src/slots/take.c. */
inline await() {
    do
#ifdef LOOK_BEFORE_ARMING
    :: acquire(); doorbell_arm(0);
#else
    :: doorbell_arm(0); acquire();
#endif
       if :: atomic { mine != NONE -> seen_sequence = 0; break } :: else -> doorbell_sleep(0) fi
    od
}

/* ---- release.c ---- */

inline announce(slot) {
#ifdef WAKE_BEFORE_MARKING
    doorbell_signal(0); markers_set(slot)
#else
    markers_set(slot); doorbell_signal(0)
#endif
}

/* Nobody else changes a live client's held word here, so its load and swap are one step. */
inline let_go(to) {
    d_step {
        check(one_holder, state(word[mine]) >= HELD && owner(word[mine]) == me);
        word[mine] = to;
        user[mine] = (state(word[mine]) == FREE -> NOBODY : me);
        working_on(mine)
    }
}

inline release() {
    if
    :: mine != NONE ->
       if
       :: let_go(with(word[mine], NOBODY, FREE))
#ifdef EVERY_WAY /* give_up(), and slots_put_back() */
       :: let_go(with(word[mine], me, BUSY)); let_go(with(word[mine], NOBODY, FREE))
       :: let_go(WORD(generation(word[mine]) - 1, NOBODY, FREE))
#endif
       fi;
       announce(mine);
       atomic { mine = NONE; working_on(NONE) }
    :: else
    fi
}

/* ---- The daemon ---- */

inline repair(slot) {
    if
#if defined(REPAIR_TRUSTS_TOKEN)
    :: low[slot / GROUP] != CLEAR ->
#else
    :: low[slot / GROUP] == SET ->
#endif
       if :: top == CLEAR -> markers_repair(slot) :: else fi
    :: else -> markers_repair(slot)
    fi
}

proctype reaper() {
    byte me = DAEMON, slot, end;
    DOORBELL_LOCALS;
    atomic {
        halt_subject();
        for (slot : 0 .. SLOTS - 1) {
            if :: subject == KILLED && user[slot] == SUBJECT -> user[slot] = NOBODY :: else fi
        }
        slot = 0;
        if :: subject == KILLED -> unannounced = NONE :: else fi
    }
#ifndef RECLAIM_THE_STOPPED
    if :: subject == STOPPED -> goto done :: else fi;
#endif
    end = frontier;
    do
    :: slot < end ->
       if
#ifndef NO_REPAIR
       :: state(word[slot]) == FREE -> repair(slot)
#endif
#ifdef RECLAIM_ONLY_HELD
       :: owner(word[slot]) == SUBJECT && state(word[slot]) == HELD ->
#else
       :: owner(word[slot]) == SUBJECT ->
#endif
          word[slot] = with(word[slot], DAEMON, BUSY);
          word[slot] = with(word[slot], NOBODY, FREE);
          announce(slot)
       :: else
       fi;
       slot++
    :: else -> break
    od;
#ifndef RECLAIM_WAKES_NOBODY
    doorbell_signal(0);
#endif
done:
    skip
}

/* Trims what is free, from the top down, and then grows back. */
proctype resizer() {
    byte me = WORKER, slot = SLOTS;
    short w;
    DOORBELL_LOCALS;
    do
    :: atomic { slot > 0 -> slot--; w = word[slot] }
       d_step {
           if
#ifdef DEACTIVATE_BY_STORE
           :: state(w) == FREE ->
#else
           :: state(w) == FREE && word[slot] == w ->
#endif
              word[slot] = with(w, NOBODY, ABSENT);
              punched[slot] = true; /* the earliest moment for it */
              check(memory_is_there, user[slot] == NOBODY)
           :: else
           fi;
           w = 0
       }
    :: else -> break
    od;
    do
    :: slot < SLOTS && punched[slot] ->
       d_step { punched[slot] = false; word[slot] = with(word[slot], NOBODY, FREE) }
#ifndef GROWTH_MARKS_NOTHING
       if :: slot < frontier -> markers_set(slot) :: else fi;
#endif
       slot++
    :: atomic { slot < SLOTS && !punched[slot] -> slot++ }
    :: else -> break
    od;
    doorbell_signal(0)
}

/* ---- The scenario ---- */

#define CLIENT(id) byte me = id; bool is_partial; LOCALS; mine = (id <= USED -> id - 1 : NONE)

proctype first() {
    CLIENT(SUBJECT);
    { FIRST } unless { HALTED };
    d_step { w = 0; mine = 0; found = 0; at = 0; limit = 0; from = 0; group = 0; seen = 0; armed = 0 }
}

proctype second() { CLIENT(2); SECOND }
#ifdef THIRD
proctype third() { CLIENT(3); THIRD }
#endif

/* This runs once no process can move. A stopped client may hide the one slot that it was using. */
inline audit(slot) {
    check(nothing_lost, state(word[slot]) == FREE ||
                        user[slot] != NOBODY && user[slot] == owner(word[slot]));
    if
    :: state(word[slot]) == FREE && slot != unannounced ->
       check(free_is_found, slot >= frontier || low[slot / GROUP] != CLEAR && top != CLEAR);
       check(waiter_is_woken, !asleep(0))
    :: else
    fi
}

init {
    byte slot;
    atomic {
        if :: top = SET :: top = CLEAR fi;
        for (slot : 0 .. SLOTS - 1) {
            user[slot] = (slot < USED -> slot + 1 : NOBODY);
            word[slot] = (slot < USED -> WORD(1, slot + 1, HELD) : FREE);
            low[slot / GROUP] = top
        }
        run reaper();
#ifdef RESIZE
        run resizer();
#endif
        run second();
#ifdef THIRD
        run third();
#endif
        run first()
    }
    atomic { timeout; for (slot : 0 .. SLOTS - 1) { audit(slot) } }
}
