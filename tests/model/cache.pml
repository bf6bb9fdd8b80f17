/* Models a thread cache (proto/ledger/cache.c, client/src/slots/thread_cache.c and cached_batch.c).
 * Its owner goes round acquiring all the slots that it can and releasing them, and opens the cache
 * again after each eviction. With two slots, one or both may join the batch after any release.
 *
 * ledger.pml checks the markers and the doorbell, so here each is one flag. The owner's writes to the
 * slots' bytes are buffered too, and may be overtaken by any store that is not a release, as on ARM. */

#if defined(OWNER_HALTS) /* an acquirer evicts, and so does the daemon's reclaim */
#define SLOTS 1
#define HALTS OWNER
#define ROUNDS 3
#define OTHERS run acquiring()
#elif defined(EVICTOR_HALTS) /* a report evicts beside the acquirer */
#define SLOTS 1
#define HALTS REPORTER
#define ROUNDS 2
#define OTHERS run acquiring(); run reporting()
#elif defined(MISUSE) /* another of the owner's threads releases one of its handles */
#define SLOTS 1
#define HALTS NOBODY
#define ROUNDS 3
#define OTHERS run misusing(); run reporting()
#elif defined(WAITING) /* the acquirer sleeps until it is woken */
#define SLOTS 1
#define HALTS NOBODY
#define ROUNDS 3
#define OTHERS run acquiring()
#elif defined(BATCH)
#define SLOTS 2
#define HALTS NOBODY
#define ROUNDS 4
#define OTHERS run acquiring()
#elif defined(BATCH_AGAIN) /* a report evicts each of two epochs */
#define SLOTS 2
#define HALTS NOBODY
#define ROUNDS 4
#define OTHERS run reporting()
#elif defined(BATCH_OWNER_HALTS)
#define SLOTS 2
#define HALTS OWNER
#define ROUNDS 2
#define OTHERS run acquiring()
#elif defined(BATCH_EVICTOR_HALTS)
#define SLOTS 2
#define HALTS REPORTER
#define ROUNDS 3
#define OTHERS run reporting()
#elif defined(BATCH_MISUSE)
#define SLOTS 2
#define HALTS NOBODY
#define ROUNDS 3
#define OTHERS run misusing()
#endif

#define OWNER 1
#define ACQUIRER 2
#define REPORTER 3
#define RIVAL 4

/* A handle is its generation. The batch's cell has what has been added to each since it joined. */
#define ACQUIRED(slot) (slot)
#define RELEASED(slot) (SLOTS + (slot))
#define IS_IN_BATCH(slot) (2 * SLOTS + (slot))
#define BATCH_ACQUIRED (3 * SLOTS)
#define BATCH_RELEASED (3 * SLOTS + 1)
#define PLACES (3 * SLOTS + 2)
#define THREADS 1

#include "common.pml"
#include "buffer.pml"

/* A verdict, or what the owner knows of a cell. */
#define HOLDS(handle) ((handle) * 4)
#define IDLE(next) ((next) * 4 + 1)
#define UNDECIDED(admitted) ((admitted) * 4 + 2)
#define handle_in(s) ((s) >> 2)
#define is_idle(s) ((s) & 1)

/* A set of slots has a bit for each. */
#if SLOTS == 1
#define each(step) step(0)
#define those(test) (test(0) -> 1 : 0)
#else
#define each(step) step(0); step(1)
#define those(test) ((test(0) -> 1 : 0) | (test(1) -> 2 : 0))
#endif
#define has(set, slot) ((set) >> (slot) & 1)
#define first_of(set) (1 - ((set) & 1))

short word[SLOTS] = WORD(1, OWNER, HELD);
byte verdict[SLOTS];
bool is_marked, is_wanted;
byte bytes_buffered; /* a set */

byte holder[SLOTS] = OWNER, latest[SLOTS] = 1; /* ghost: who may touch the bytes, and the last handle issued */
byte releases[SLOTS];                          /* ghost: a bit for each handle whose release has succeeded */
byte owners_handle = 1, misused;               /* ghost: these are of the last slot */
bool is_in_call, is_waiting;                   /* ghost: the owner is within a call; the acquirer has no slot yet */

#define is_misused(handle) (index == SLOTS - 1 && misused == (handle))

property(one_holder);
property(bytes_are_ordered);
property(one_release);
property(no_false_report);
property(idle_is_found);

inline flush_owner() { flush(OWNER); bytes_buffered = 0 }
/* This comes before each locked instruction. */
inline lock() { if :: me == OWNER -> flush_owner() :: else fi }

#if defined(COMMIT_NOT_A_RELEASE)
#define is_relaxed (buffered_at[0] == RELEASED(0))
#elif defined(BATCH_NOT_A_RELEASE)
#define is_relaxed (buffered_at[0] == BATCH_RELEASED)
#else
#define is_relaxed false
#endif

/* The bytes are seen as late as they can be. */
inline show_store() { if :: is_buffering(OWNER) && !is_relaxed -> flush_owner() :: else -> flush(OWNER) fi }
inline own_store(place, what) { show_store(); store(place, what) }

proctype processor() { do :: d_step { is_buffering(OWNER) -> show_store() } od }

inline announce() { d_step { is_marked = true; is_wanted = false } }

/* Leaves the slot's state in `s`, from separate loads. */
inline read_cell() {
#if SLOTS > 1 && defined(EVERY_CELL_IN_BATCH)
    is_in_batch = true;
#elif SLOTS > 1 && !defined(EVICTOR_IGNORES_BATCH)
    is_in_batch = memory[IS_IN_BATCH(at)];
#endif
    s = memory[ACQUIRED(at)];
    atomic { r = memory[RELEASED(at)]; if :: !is_in_batch -> s = (s == r -> IDLE(s + 1) : HOLDS(s)); r = 0 :: else fi }
#if SLOTS > 1
    if
    :: d_step { is_in_batch -> s = (memory[BATCH_ACQUIRED] -> r + memory[BATCH_ACQUIRED] : s); is_in_batch = memory[BATCH_ACQUIRED] > 0 }
       d_step {
           r = r + (is_in_batch -> memory[BATCH_RELEASED] : 0);
           s = (s == r -> IDLE(s + 1) : HOLDS(s)); r = 0; is_in_batch = false
       }
    :: !is_in_batch
    fi
#endif
}

#ifdef EPOCH_NOT_CHECKED
#define is_still true
#else
#define is_still (epoch(gate) == epoch(g))
#endif

#if defined(ONLY_THE_FREER_ANNOUNCES)
#define may_be_unannounced (state(w) == CACHED)
#elif defined(OWNER_TRUSTS_THE_DRAIN)
#define may_be_unannounced (state(w) == CACHED || g & UNDRAINED)
#else
#define may_be_unannounced (state(w) == CACHED || g & UNDRAINED || me == OWNER)
#endif

inline evict_cell() {
    w = word[at];
    if
    :: d_step { state(w) == CACHED -> v = verdict[at] }
       read_cell();
       if
       :: d_step { !is_still -> w = 0; v = 0; s = 0; at = SLOTS }
       :: is_still ->
          d_step {
#ifdef VERDICT_BY_STORE
              if :: v == UNDECIDED(generation(w)) -> verdict[at] = s; v = s :: else fi
#else
              if
              :: v == UNDECIDED(generation(w)) && verdict[at] == v -> verdict[at] = s; v = s
              :: v == UNDECIDED(generation(w)) && verdict[at] != v -> v = verdict[at]
              :: else
              fi
#endif
              s = 0
          }
          d_step {
              if
              :: word[at] == w && is_idle(v) -> word[at] = WORD(handle_in(v) - 1, NOBODY, FREE)
              :: word[at] == w && !is_idle(v) -> word[at] = WORD(handle_in(v), OWNER, HELD)
              :: else
              fi;
              v = 0
          }
       fi
    :: state(w) != CACHED
    fi;
    if
    :: d_step { w && may_be_unannounced && state(word[at]) == FREE -> w = 0; at++ } announce()
    :: d_step { !(w && may_be_unannounced && state(word[at]) == FREE) -> w = 0; at++ }
    fi
}

inline evict() {
    d_step { lock(); close_gate() }
#ifndef NO_BARRIER
    if :: d_step { me != OWNER && g & UNDRAINED -> flush_owner() } :: !(me != OWNER && g & UNDRAINED) fi;
#endif
    do
    :: at < SLOTS && verdict[at] -> evict_cell()
    :: d_step { at < SLOTS && !verdict[at] -> at++ }
    :: atomic { at >= SLOTS -> clear_flags(epoch(g), UNDRAINED); g = 0; at = 0; break }
    od
}

/* This is ledger_word(). */
inline read_word() {
    do
    :: atomic { state(word[index]) != CACHED -> w = word[index]; break }
    :: d_step { state(word[index]) == CACHED -> cached = word[index] }
       evict();
       atomic { check(idle_is_found, word[index] != cached); cached = 0 }
    od
}

inline become_holder() {
    check(one_holder, (holder[index] == NOBODY || is_misused(latest[index])) && handle > latest[index]);
    check(bytes_are_ordered, me == OWNER || !has(bytes_buffered, index) || misused);
    holder[index] = me; latest[index] = handle
}

#define is_free(slot) (state(word[slot]) == FREE)

inline search() {
    d_step {
        lock();
        if
        :: is_marked && those(is_free) ->
           index = first_of(those(is_free));
           word[index] = issued(word[index], me, HELD); handle = generation(word[index]); become_holder()
        :: is_marked && !those(is_free) -> is_marked = false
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
    check(one_release, !(releases[index] & 1 << handle));
    releases[index] = releases[index] | 1 << handle
}

inline release_in_ledger(who) {
    read_word();
    if
    :: d_step {
           w == WORD(handle, who, HELD) && word[index] == w ->
           lock(); word[index] = with(w, NOBODY, FREE); count_release(); w = 0
       }
       announce()
    :: d_step {
           !(w == WORD(handle, who, HELD) && word[index] == w) ->
           check(no_false_report, is_misused(handle)); w = 0
       }
    fi
}

/* ---- The owner ---- */

/* It has `handles`, and the sets `batch` and `stepping`. A slot's `mine` stands still in the batch. */
#define is_had(slot) (handles[slot] != 0)
#define is_held_in_cell(slot) (handles[slot] && mine[slot] == HOLDS(handles[slot]))
#ifdef BATCH_STAYS_LISTED
#define is_listed(slot) (is_idle(mine[slot]) && !handles[slot])
#else
#define is_listed(slot) (is_idle(mine[slot]) && !has(batch, slot))
#endif

inline forget_cell(slot) { mine[slot] = 0 }

inline give_up() {
    evict();
    atomic {
        each(forget_cell); has_cache = false;
#ifndef BATCH_OUTLIVES_CACHE
        batch = 0; added = 0;
#endif
        is_batch_held = false
    }
}

inline acquire_cell(slot) {
    d_step {
        if
        :: has(stepping, slot) -> handles[slot] = handle_in(mine[slot]); mine[slot] = HOLDS(handles[slot]); own_store(ACQUIRED(slot), handles[slot])
        :: else
        fi
    }
}

inline release_cell(slot) {
    d_step {
        if :: has(stepping, slot) -> mine[slot] = IDLE(handles[slot] + 1); own_store(RELEASED(slot), handles[slot]) :: else fi
    }
}

inline acquire_member(slot) { if :: has(batch, slot) -> handles[slot] = handle_in(mine[slot]) - 1 + added :: else fi }

#ifdef GATE_BEFORE_STORE
#define before_storing is_open = gate & OPEN;
#define after_storing
#else
#define before_storing
#define after_storing is_open = gate & OPEN;
#endif

#if defined(CLOSED_MEANS_UNCOUNTED)
#define counts(slot, state) false
#elif defined(ONE_VERDICT_FOR_BATCH)
#define counts(slot, state) (is_idle(verdict[first_of(stepping)]) == is_idle(state))
#else
#define counts(slot, state) (verdict[slot] == (state))
#endif

inline settle_acquire(slot) {
    if
    :: has(stepping, slot) && (is_open || counts(slot, HOLDS(handles[slot]))) -> index = slot; handle = handles[slot]; become_holder()
    :: has(stepping, slot) && !(is_open || counts(slot, HOLDS(handles[slot]))) -> handles[slot] = 0
    :: else
    fi
}

inline settle_release(slot) {
    if
    :: has(stepping, slot) && (is_open || counts(slot, IDLE(handles[slot] + 1))) ->
       index = slot; handle = handles[slot]; count_release(); handles[slot] = 0
    :: else
    fi
}

inline clear_cell(slot) {
    verdict[slot] = 0;
#ifndef OPENING_KEEPS_MEMBERS
    memory[IS_IN_BATCH(slot)] = false
#endif
}

inline open_cache() {
    if
    :: !is_wanted ->
       d_step {
           each(clear_cell);
#ifndef OPENING_KEEPS_BATCH_CELL
           memory[BATCH_ACQUIRED] = 0; memory[BATCH_RELEASED] = 0
#endif
       }
       d_step { lock(); gate = GATE(epoch(gate) + 1, OPEN | UNDRAINED) }
#ifdef OPENER_LOOKS_ONCE
       has_cache = true
#else
       if :: !is_wanted -> has_cache = true :: else -> gate = GATE(epoch(gate), 0) fi
#endif
    :: else
    fi
}

/* Leaves `handle` 0 if it has released the slot. */
inline admit() {
    if :: !has_cache -> open_cache() :: else fi;
    if
    :: d_step {
           has_cache -> flush_owner(); memory[ACQUIRED(index)] = handle;
#ifndef ADMISSION_KEEPS_RELEASED
           memory[RELEASED(index)] = handle
#endif
       }
       verdict[index] = UNDECIDED(handle);
       d_step {
           if
           :: word[index] == WORD(handle, OWNER, HELD) ->
              word[index] = with(word[index], OWNER, CACHED); mine[index] = IDLE(handle + 1); count_release(); handle = 0
           :: else
           fi
       }
    :: !has_cache
    fi
}

#ifdef ADMISSION_IGNORES_GATE
#define looks_again false
#else
#define looks_again true
#endif

/* This is thread_cache_admit(), and what follows if that fails. */
inline release_slowly() {
    if
    :: is_open && (!has_cache || gate & OPEN) ->
       if :: !mine[index] && word[index] == WORD(handle, OWNER, HELD) -> admit() :: else fi;
       has_closed = !handle && looks_again && !(gate & OPEN)
    :: else -> has_closed = has_cache
    fi;
    if :: d_step { has_closed -> has_closed = false } give_up() :: !has_closed fi;
    if :: handle -> release_in_ledger(OWNER) :: else fi
}

inline join_cell(slot) { d_step { if :: has(stepping, slot) -> own_store(IS_IN_BATCH(slot), true) :: else fi } }

#ifdef JOINS_TWICE
#define may_join those(is_listed)
#else
#define may_join (!batch && those(is_listed))
#endif

/* It does not look at the gate. */
inline join_batch() {
    if
    :: true
    :: atomic { may_join -> if :: stepping = those(is_listed) :: those(is_listed) == 3 -> stepping = 1 fi }
       each(join_cell);
       d_step { batch = stepping; added = 0; stepping = 0 }
    fi
}

inline stop_holding(slot) { if :: holder[slot] == OWNER -> holder[slot] = NOBODY :: else fi }

inline own_release() {
    d_step { each(stop_holding); is_in_call = true; is_open = true }
    do
    :: those(is_held_in_cell) || is_batch_held ->
       before_storing
       if
       :: d_step { is_batch_held -> stepping = batch; is_batch_held = false; own_store(BATCH_RELEASED, added) }
       :: atomic { !is_batch_held -> stepping = those(is_held_in_cell); release_cell(0) }
#if SLOTS > 1
          release_cell(1)
#endif
       fi;
       after_storing
       if :: !is_open -> give_up() :: else fi;
       d_step { each(settle_release); stepping = 0; index = 0; handle = 0 }
    :: d_step { !those(is_held_in_cell) && !is_batch_held && those(is_had) -> index = first_of(those(is_had)); handle = handles[index] }
       release_slowly();
       d_step { handles[index] = 0; index = 0; handle = 0 }
    :: atomic { !is_batch_held && !those(is_had) -> is_in_call = false; is_open = false; break }
    od;
#if SLOTS > 1
    join_batch()
#endif
}

inline own_acquire() {
    is_in_call = true;
    do
    :: those(is_listed) || batch && !is_batch_held ->
       before_storing
       if
       :: d_step { batch && !is_batch_held -> stepping = batch; is_batch_held = true; added++; each(acquire_member); own_store(BATCH_ACQUIRED, added) }
       :: atomic { those(is_listed) -> stepping = those(is_listed); acquire_cell(0) }
#if SLOTS > 1
          acquire_cell(1)
#endif
       fi;
#ifdef ACQUIRE_IGNORES_GATE
       is_open = true;
#else
       after_storing
#endif
       if :: !is_open -> give_up() :: else fi;
       d_step { each(settle_acquire); stepping = 0; index = 0; handle = 0; is_open = false }
    :: else -> break
    od;
    do
    :: those(is_had) == (1 << SLOTS) - 1 -> break
    :: else ->
       take();
       if :: d_step { handle -> handles[index] = handle; index = 0; handle = 0 } :: !handle -> break fi
    od;
    atomic { bytes_buffered = those(is_had); owners_handle = handles[SLOTS - 1]; is_in_call = false }
}

#define LOCALS byte g, v, s, r, at, index, handle; short w, cached; bool is_in_batch

proctype owning() {
    byte me = OWNER, handles[SLOTS] = 1, mine[SLOTS], batch, added, stepping, round = 1;
    bool has_cache, is_open, has_closed, is_batch_held;
    LOCALS;
    {
        do
        :: own_release();
           if :: d_step { round < ROUNDS -> round++ } own_acquire() :: round == ROUNDS -> break fi
        od
    }
#if HALTS == OWNER
    unless { HALTED }
#endif
}

/* ---- The others ---- */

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
    if :: handle -> holder[index] = NOBODY; release_in_ledger(me) :: else fi
}

proctype reporting() {
    byte me = REPORTER;
    LOCALS;
    {
#ifdef BATCH_AGAIN
        read_word(); w = 0;
#endif
        read_word()
    }
#if HALTS == REPORTER
    unless { HALTED }
#endif
}

proctype misusing() {
    byte me = RIVAL;
    LOCALS;
    d_step { owners_handle -> index = SLOTS - 1; handle = owners_handle; misused = handle }
    release_in_ledger(OWNER)
}

#define is_unheld(slot) (holder[slot] == NOBODY)

init {
    byte me = DAEMON;
    LOCALS;
    atomic { run processor(); run owning(); OTHERS }
#if HALTS != NOBODY
    halt_subject();
#endif
#if HALTS == OWNER
    if
    :: subject == KILLED ->
       d_step { flush_owner(); each(stop_holding); is_in_call = false }
       for (index : 0 .. SLOTS - 1) {
#ifdef RECLAIM_SKIPS_CACHED
           w = word[index];
#else
           read_word();
#endif
           atomic {
               if :: state(w) == HELD && owner(w) == OWNER && word[index] == w -> word[index] = with(w, NOBODY, FREE) :: else fi;
               w = 0
           }
       }
       announce();
       evict()
    :: else
    fi;
#endif
    timeout;
    check(idle_is_found, !is_waiting);
    do
    :: those(is_unheld) && !is_in_call -> take(); d_step { check(idle_is_found, handle); handle = 0 }
    :: else -> break
    od
}
