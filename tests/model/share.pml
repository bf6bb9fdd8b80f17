/* Models sharing and tickets (proto/ledger/share.c, reference.c, release.c, handoff.c and
 * take_over.c), with the daemon's reclaim (daemon/engine/reaper.c) and its search for shared slots
 * that have no reader (daemon/engine/repair.c).
 *
 * Record 0 is the slot, and the others are references. With one slot, a parent's handle is its
 * generation. Client N starts with reference N + 1, if it is one of the READERS. */

#if defined(TICKETS) /* a slot is shared by a ticket, which two clients race to claim */
#define REFERENCES 2
#define READERS 0
#define FIRST share_first(); offer(); release(mine)
#define SECOND claim(); release(mine)
#define THIRD claim()
#elif defined(FURTHER) /* a reader moves to a new reference, which a scan has already passed */
#define REFERENCES 3
#define READERS 2
#define FIRST share_further(); release(mine); release(extra)
#define SECOND release(mine)
#elif defined(AGAIN) /* the slot is shared anew while its last reader is still leaving */
#define REFERENCES 2
#define READERS 1
#define FIRST release(mine)
#define SECOND acquire(); share_first(); release(extra)
#elif defined(TAKE_OVER) /* the only reader takes the slot over, while another client joins */
#define REFERENCES 2
#define READERS 1
#define FIRST take_over(); release(mine); release(extra)
#define SECOND join(); release(extra)
#endif

#include "common.pml"

#define SLOT 0
#define COUNT(tag, changes, count) ((tag) * 1024 + (changes) * 16 + (count))
#define tag_of(r) ((r) >> 10)
#define count_of(r) ((r) & 15)

short word[REFERENCES + 1];
byte parent[REFERENCES + 1];
short readers;
bool is_suspect; /* private to the daemon, which will sweep again */

byte reading;                  /* ghost: a bit for each reference that a call has returned */
byte user[REFERENCES + 1];     /* ghost: who has the record */

property(readers_keep_the_slot);
property(one_holder);
property(nothing_lost);

#define LOCALS short w, seen; byte mine = NONE, extra = NONE, handle, at; bool ok
#define forget() w = 0; seen = 0; handle = 0; at = 0; ok = false

inline take(index, how, result) {
    atomic { w = word[index]; result = NONE }
    d_step {
        if
#ifdef CLAIM_BY_STORE
        :: state(w) == how ->
#else
        :: state(w) == how && word[index] == w ->
#endif
           word[index] = issued(w, me, (index != SLOT && how == FREE -> BUSY : HELD));
           check(one_holder, user[index] == NOBODY);
           user[index] = me;
           result = index
        :: else
        fi;
        w = 0
    }
}

inline set_word(index, who, how) {
    atomic { word[index] = with(word[index], who, how); user[index] = who }
}

/* Leaves `ok` true if it counted, and the new count in `seen`. */
inline readers_add(change) {
    do
    :: seen = readers;
       if
#ifdef COUNT_IGNORES_GENERATION
       :: atomic { count_of(seen) == 0 -> ok = false; seen = 0; break }
#else
       :: atomic {
              tag_of(seen) != handle || count_of(seen) == 0 || generation(word[SLOT]) != handle ->
              ok = false; seen = 0; break
          }
#endif
       :: else
       fi;
       atomic {
           if
           :: readers == seen ->
              readers = seen + COUNT(0, 1, change); seen = count_of(readers); ok = true; break
           :: else -> seen = 0
           fi
       }
    od
}

inline free_parent() {
    do
    :: atomic {
           w = word[SLOT];
           if :: state(w) != SHARED || generation(w) != handle -> w = 0; break :: else fi
       }
       if
       :: atomic {
              word[SLOT] == w ->
              check(readers_keep_the_slot, !reading);
              word[SLOT] = with(w, me, BUSY); user[SLOT] = me; w = 0
          }
          set_word(SLOT, NOBODY, FREE);
          break
       :: else
       fi
    od
}

inline count_down() {
    if :: handle && generation(word[SLOT]) == handle -> readers_add(-1) :: else -> ok = false fi
}

inline reference_drop(index) {
#ifdef COUNT_DOWN_FIRST
    handle = parent[index]; count_down(); parent[index] = 0; set_word(index, NOBODY, FREE);
#else
    d_step { handle = parent[index]; parent[index] = 0 }
    set_word(index, NOBODY, FREE);
    count_down();
#endif
    if :: ok && seen == 0 -> free_parent() :: else fi;
    atomic { forget() }
}

inline give_up(index) {
    d_step {
        word[index] = with(word[index], me, BUSY); user[index] = me;
        reading = reading & ~(1 << index)
    }
    if :: index == SLOT -> set_word(SLOT, NOBODY, FREE) :: else -> reference_drop(index) fi
}

inline release(index) {
    if :: index != NONE -> give_up(index); index = NONE :: else fi
}

inline acquire() { take(SLOT, FREE, mine) }

inline take_reference(result) {
    atomic { at = 1; result = NONE }
    do
    :: result == NONE && at <= REFERENCES -> take(at, FREE, result); at++
    :: atomic { else -> at = 0; break }
    od
}

inline hand_to_context(index) {
    d_step {
        word[index] = with(word[index], me, HELD);
        check(readers_keep_the_slot,
              state(word[SLOT]) == SHARED && generation(word[SLOT]) == parent[index]);
        reading = reading | 1 << index
    }
}

/* The slot in `mine` becomes two references, `mine` and `extra`. */
inline share_first() {
    if :: mine == SLOT -> take_reference(extra); take_reference(mine) :: else fi;
    if
    :: mine != NONE && extra != NONE ->
       set_word(SLOT, me, BUSY);
       readers = COUNT(generation(word[SLOT]), 0, 2);
       parent[extra] = generation(word[SLOT]);
       parent[mine] = generation(word[SLOT]);
       set_word(SLOT, NOBODY, SHARED);
       hand_to_context(extra);
       hand_to_context(mine)
    :: else -> release(extra); release(mine)
    fi
}

/* Nobody revokes a reference here, so the count cannot be refused. */
inline share_further() {
    take_reference(extra);
    handle = parent[mine];
#ifdef ATTACH_BEFORE_COUNTING
    parent[extra] = handle; readers_add(1);
#else
    readers_add(1); parent[extra] = handle;
#endif
#ifndef SHARE_WITHOUT_COMMIT
    readers_add(0);
#endif
    atomic { check(readers_keep_the_slot, ok); forget() }
    hand_to_context(extra)
}

inline join() {
    take_reference(extra);
    handle = 1;
    readers_add(1);
    if :: ok -> parent[extra] = handle; readers_add(0) :: else fi;
    if :: ok -> hand_to_context(extra) :: else -> release(extra) fi;
    atomic { forget() }
}

/* The slot becomes `extra`. */
inline take_over() {
    seen = readers;
    atomic {
#ifdef TAKE_OVER_KEEPS_COUNT
        ok = count_of(seen) <= 1;
#else
        ok = count_of(seen) <= 1 && readers == seen;
        if :: ok -> readers = seen - count_of(seen) :: else fi
#endif
    }
    if
    :: ok ->
       d_step {
           check(readers_keep_the_slot, state(word[SLOT]) == SHARED);
           word[SLOT] = issued(word[SLOT], me, HELD); user[SLOT] = me; extra = SLOT;
           reading = reading & ~(1 << mine);
           check(readers_keep_the_slot, !reading)
       }
    :: else
    fi;
    atomic { forget() }
}

inline offer() {
    set_word(extra, me, BUSY);
    set_word(extra, NOBODY, OFFERED)
}

inline claim() { take(1, OFFERED, mine) }

/* ---- The daemon ---- */

proctype reaper() {
    byte me = DAEMON, index;
    bool saw_shared;
    LOCALS;
    halt_subject();
    do
    :: subject == KILLED && index <= REFERENCES ->
       if
       :: atomic { state(word[index]) == SHARED -> w = word[index]; saw_shared = true }
#ifndef DEATH_NOT_FLAGGED
          swap(word[index], w, w | MISCOUNTED);
#endif
          w = 0
       :: owner(word[index]) == SUBJECT -> give_up(index)
       :: else
       fi;
       index++
    :: atomic { else -> is_suspect = is_suspect || saw_shared; saw_shared = false; break }
    od
}

inline sweep() {
    atomic { is_suspect = false; candidate = word[SLOT] }
    if
    :: state(candidate) == SHARED ->
       atomic { seen = readers; at = 1 }
       do
       :: at <= REFERENCES && !ok ->
          if :: state(word[at]) > FREE -> atomic { ok = parent[at] != 0; at++ } :: else -> at++ fi
       :: atomic { else -> at = 0; break }
       od;
       if
       :: !ok && word[SLOT] >> 4 == candidate >> 4 ->
          if
#ifdef COLLECT_BY_STORE
          :: atomic { true ->
#else
          :: atomic { readers == seen ->
#endif
                 handle = generation(candidate); readers = COUNT(handle, 0, 0); seen = 0
             }
             free_parent()
          :: else
          fi
       :: else
       fi;
       atomic { is_suspect = is_suspect || word[SLOT] == (candidate | MISCOUNTED); forget() }
    :: else
    fi;
    candidate = 0
}

/* ---- The scenario ---- */

#define CLIENT(id) byte me = id; LOCALS; mine = (id <= READERS -> id + 1 : NONE)

proctype first() {
    CLIENT(SUBJECT);
    if :: READERS == 0 -> mine = SLOT :: else fi;
    { FIRST } unless { HALTED };
    atomic { forget(); mine = 0; extra = 0 }
}

proctype second() { CLIENT(2); SECOND }
#ifdef THIRD
proctype third() { CLIENT(3); THIRD }
#endif

/* One sweep comes at any time. The last comes once no process can move, if the daemon sees a need. */
init {
    byte me = DAEMON, index, named;
    short candidate;
    LOCALS;
    atomic {
        for (index : 1 .. REFERENCES) {
            if
            :: index > 1 && index <= READERS + 1 ->
               word[index] = WORD(1, index - 1, HELD); user[index] = index - 1;
               parent[index] = 1; reading = reading | 1 << index
            :: else -> word[index] = FREE
            fi
        }
        user[SLOT] = (READERS -> NOBODY : SUBJECT);
        word[SLOT] = WORD(1, user[SLOT], (READERS -> SHARED : HELD));
        readers = COUNT(1, 0, READERS);
        run reaper();
        run second();
#ifdef THIRD
        run third();
#endif
        run first()
    }
    sweep();
    atomic {
        timeout;
        if :: is_suspect -> sweep() :: else fi;
        for (index : 0 .. REFERENCES) {
            check(nothing_lost, subject == STOPPED || owner(word[index]) != SUBJECT);
            check(nothing_lost, owner(word[index]) != DAEMON);
            named = named + (state(word[index]) > FREE && parent[index])
        }
        check(nothing_lost, state(word[SLOT]) != SHARED || named || subject == STOPPED)
    }
}
