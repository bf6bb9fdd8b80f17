/* Models a thread cache (proto/ledger/cache.c, client/src/slots/thread_cache.c) with one slot. Its
 * owner goes round acquiring and releasing, and opens the cache again after each eviction.
 *
 * ledger.pml checks the markers and the doorbell, so here each is one flag. The owner's write to the
 * slot's bytes is buffered too, and may be overtaken by any store that is not a release, as on ARM. */

#if defined(OWNER_HALTS) /* an acquirer evicts, and so does the daemon's reclaim */
#define HALTS OWNER
#define ROUNDS 3
#elif defined(EVICTOR_HALTS) /* a report evicts beside the acquirer */
#define HALTS REPORTER
#define ROUNDS 2
#elif defined(MISUSE) /* another of the owner's threads releases one of its handles */
#define HALTS NOBODY
#define ROUNDS 3
#elif defined(WAITING) /* the acquirer sleeps until it is woken */
#define HALTS NOBODY
#define ROUNDS 3
#endif

#include "common.pml"
#include "buffer.pml"

#define OWNER 1
#define ACQUIRER 2
#define REPORTER 3
#define RIVAL 4

/* A cell's state, or a verdict. A handle is its generation. */
#define HOLDS(handle) ((handle) * 4)
#define IDLE(next) ((next) * 4 + 1)
#define UNDECIDED(admitted) ((admitted) * 4 + 2)
#define handle_in(s) ((s) >> 2)
#define is_idle(s) ((s) & 1)

short word = WORD(1, OWNER, HELD);
byte gate, cell, verdict;
bool is_marked, is_wanted;
byte buffered = NONE; /* the owner's store to `cell` */
bool bytes_are_buffered;

byte holder = OWNER, latest = 1; /* ghost: who may touch the bytes, and the last handle issued */
byte releases;                   /* ghost: a bit for each handle whose release has succeeded */
byte owners_handle = 1, misused; /* ghost */
bool is_in_call, is_waiting;   /* ghost: the owner is within a call; the acquirer has no slot yet */

property(one_holder);
property(bytes_are_ordered);
property(one_release);
property(no_false_report);
property(idle_is_found);

inline flush_owner() { flush(buffered, cell); bytes_are_buffered = false }
/* This comes before each locked instruction. */
inline lock() { if :: me == OWNER -> flush_owner() :: else fi }

proctype processor() {
    do
    :: d_step { bytes_are_buffered -> bytes_are_buffered = false }
#ifdef STATE_NOT_A_RELEASE
    :: d_step { buffered != NONE -> flush(buffered, cell) }
#else
    :: d_step { buffered != NONE -> flush_owner() }
#endif
    od
}

inline announce() { d_step { is_marked = true; is_wanted = false } }

inline drain() {
    if
    :: verdict ->
       w = word;
       if
       :: state(w) == CACHED ->
          v = verdict;
          s = cell;
          if
#ifndef EPOCH_NOT_CHECKED
          :: epoch(gate) != epoch(g) -> w = 0
          :: else ->
#else
          :: true ->
#endif
             d_step {
#ifdef VERDICT_BY_STORE
                 if :: v == UNDECIDED(generation(w)) -> verdict = s; v = s :: else fi
#else
                 if
                 :: v == UNDECIDED(generation(w)) && verdict == v -> verdict = s; v = s
                 :: v == UNDECIDED(generation(w)) && verdict != v -> v = verdict
                 :: else
                 fi
#endif
                 s = 0
             }
             d_step {
                 if
                 :: word == w && is_idle(v) -> word = WORD(handle_in(v) - 1, NOBODY, FREE)
                 :: word == w && !is_idle(v) -> word = WORD(handle_in(v), OWNER, HELD)
                 :: else
                 fi
             }
          fi
       :: else
       fi;
       if
#if defined(ONLY_THE_FREER_ANNOUNCES)
       :: state(w) == CACHED && state(word) == FREE -> announce()
#elif defined(OWNER_TRUSTS_THE_DRAIN)
       :: w && (state(w) == CACHED || g & UNDRAINED) && state(word) == FREE -> announce()
#else
       :: w && (state(w) == CACHED || g & UNDRAINED || me == OWNER) && state(word) == FREE -> announce()
#endif
       :: else
       fi
    :: else
    fi;
    d_step { clear_flags(epoch(g), UNDRAINED); g = 0; w = 0; v = 0; s = 0 }
}

inline evict() {
    d_step { lock(); close_gate() }
#ifndef NO_BARRIER
    if :: me != OWNER && g & UNDRAINED -> d_step { flush_owner() } :: else fi;
#endif
    drain()
}

/* This is ledger_word(). */
inline read_word() {
    do
    :: atomic { state(word) != CACHED -> w = word; break }
    :: d_step { state(word) == CACHED -> cached = word }
       evict();
       d_step { check(idle_is_found, word != cached); cached = 0 }
    od
}

inline become_holder() {
    check(one_holder, (holder == NOBODY || misused == latest) && handle > latest);
    check(bytes_are_ordered, me == OWNER || !bytes_are_buffered || misused);
    holder = me; latest = handle
}

inline search() {
    d_step {
        lock();
        if
        :: is_marked && state(word) == FREE ->
           word = issued(word, me, HELD); handle = generation(word); become_holder()
        :: is_marked && state(word) != FREE -> is_marked = false
        :: else
        fi
    }
}

/* Leaves `handle` 0 if the pool is exhausted. */
inline take() {
    search();
    if
    :: !handle -> if :: gate & UNDRAINED -> evict() :: else fi; search()
    :: else
    fi
}

inline count_release() {
    check(one_release, !(releases & 1 << handle));
    releases = releases | 1 << handle
}

inline release_in_ledger(who) {
    read_word();
    if
    :: d_step {
           w == WORD(handle, who, HELD) && word == w ->
           lock(); word = with(w, NOBODY, FREE); count_release(); w = 0
       }
       announce()
    :: d_step {
           !(w == WORD(handle, who, HELD) && word == w) ->
           check(no_false_report, misused == handle); w = 0
       }
    fi
}

/* ---- The owner ---- */

inline give_up() { evict(); d_step { mine = 0; has_cache = false } }

/* Stores the cell's state, and loads the gate. */
inline commit(stored) {
#ifdef GATE_BEFORE_STORE
    has_counted = gate & OPEN;
    d_step { flush(buffered, cell); buffered = stored; mine = stored }
#else
    d_step { flush(buffered, cell); buffered = stored; mine = stored }
    has_counted = gate & OPEN;
#endif
    if
    :: !has_counted ->
       give_up();
#ifndef CLOSED_MEANS_UNCOUNTED
       has_counted = verdict == stored
#endif
    :: else
    fi
}

inline open_cache() {
    if
    :: !is_wanted ->
       verdict = 0;
       d_step { lock(); gate = GATE(epoch(gate) + 1, OPEN | UNDRAINED) }
#ifdef OPENER_LOOKS_ONCE
       has_cache = true
#else
       if :: !is_wanted -> has_cache = true :: else -> gate = GATE(epoch(gate), 0) fi
#endif
    :: else
    fi
}

inline admit() {
    if :: !has_cache -> open_cache() :: else fi;
    if
    :: has_cache ->
       d_step { flush_owner(); cell = IDLE(handle + 1) }
       verdict = UNDECIDED(handle);
       d_step {
           has_counted = word == WORD(handle, OWNER, HELD);
           if :: has_counted -> word = with(word, OWNER, CACHED); mine = cell :: else fi
       }
#ifndef ADMISSION_IGNORES_GATE
       if :: has_counted && !(gate & OPEN) -> give_up() :: else fi
#endif
    :: else
    fi
}

inline own_release() {
    d_step { holder = (holder == OWNER -> NOBODY : holder); is_in_call = true; has_counted = false }
    if
    :: mine == HOLDS(handle) -> commit(IDLE(handle + 1))
    :: else ->
       if
       :: has_cache && !(gate & OPEN) -> give_up()
       :: else -> if :: !mine && word == WORD(handle, OWNER, HELD) -> admit() :: else fi
       fi
    fi;
    if :: has_counted -> d_step { count_release() } :: else -> release_in_ledger(OWNER) fi;
    d_step { handle = 0; is_in_call = false }
}

inline own_acquire() {
    is_in_call = true;
    if
    :: is_idle(mine) ->
       handle = handle_in(mine);
       commit(HOLDS(handle));
       d_step { if :: has_counted -> become_holder() :: else -> handle = 0 fi }
    :: else
    fi;
    if :: !handle -> take() :: else fi;
    d_step { bytes_are_buffered = handle != 0; owners_handle = handle; is_in_call = false }
}

#define LOCALS byte g, v, s, handle; short w, cached

proctype owning() {
    byte me = OWNER, mine, round;
    bool has_cache, has_counted;
    LOCALS;
    {
        handle = 1;
        own_release();
        for (round : 2 .. ROUNDS) { own_acquire(); if :: handle -> own_release() :: else fi }
    }
#if HALTS == OWNER
    unless { HALTED }
#endif
}

/* ---- The others ---- */

inline use_slot() { holder = NOBODY; release_in_ledger(me) }

proctype acquiring() {
    byte me = ACQUIRER;
    LOCALS;
#ifdef WAITING
    is_waiting = true;
    do
    :: is_wanted = true; take(); if :: handle -> break :: !handle && !is_wanted fi
    od;
    is_waiting = false;
#else
    take();
#endif
    if :: handle -> use_slot() :: else fi
}

proctype reporting() {
    byte me = REPORTER;
    LOCALS;
    { read_word() }
#if HALTS == REPORTER
    unless { HALTED }
#endif
}

proctype misusing() {
    byte me = RIVAL;
    LOCALS;
    d_step { owners_handle -> handle = owners_handle; misused = handle }
    release_in_ledger(OWNER)
}

init {
    byte me = DAEMON;
    LOCALS;
    atomic {
        run processor();
        run owning();
#ifdef MISUSE
        run misusing(); run reporting()
#elif defined(EVICTOR_HALTS)
        run acquiring(); run reporting()
#else
        run acquiring()
#endif
    }
#if HALTS != NOBODY
    halt_subject();
#endif
#if HALTS == OWNER
    if
    :: subject == KILLED ->
       d_step { flush_owner(); holder = (holder == OWNER -> NOBODY : holder); is_in_call = false }
#ifdef RECLAIM_SKIPS_CACHED
       w = word;
#else
       read_word();
#endif
       if :: state(w) == HELD && owner(w) == OWNER -> swap(word, w, with(w, NOBODY, FREE)) :: else fi;
       announce();
       evict()
    :: else
    fi;
#endif
    timeout;
    check(idle_is_found, !is_waiting);
    if :: holder == NOBODY && !is_in_call -> take(); check(idle_is_found, handle) :: else fi
}
