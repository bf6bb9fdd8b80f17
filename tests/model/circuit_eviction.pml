/* A part of circuit.pml: the shared memory, and what anyone may do with it (proto/ledger/circuit.c,
 * proto/channel/circuit_delivery.c). Each way has the channel of the same number. */

/* An entry, or a cell of a ring, is the handle under which its slot was sent. None is 0. */
#define HANDLE(index, issue) ((issue) * 2 + (index))
#define slot_of(h) ((h) & 1)
#define issue_of(h) ((h) >> 1)
#define later(h, issues) ((h) + 2 * (issues))

/* The ends' words. */
#define COUNTS(top, middle, low) ((top) * 25 + (middle) * 5 + (low))
#define sent_in(x) ((x) / 25)
#define retaken_in(x) ((x) / 5 % 5)
#define resent_in(x) ((x) % 5)
#define received_in(x) ((x) / 5 % 5)
#define freed_in(x) ((x) % 5)
#define UNDECIDED(number) (128 + (number))
#define HAS_LEFT NONE
#define JOINED 128

#define sender_of(way) (OPENER + (way))
#define receiver_of(way) (PEER - (way))
#define source(way) (WAYS - 1 - (way))
#define UNFINISHED (UNDRAINED | UNDELIVERED(0) | UNDELIVERED(WAYS - 1))

typedef Way { byte entry[ENTRIES], stamps[ENTRIES], ring_tail }
typedef Channel { byte name, cell[MESSAGES + 2], head, tail; bool is_wanted } /* a name is an epoch */

short word[SLOTS];
byte route[SLOTS];
byte peer = HAS_LEFT, verdict[PLACES];
Way ways[WAYS];
Channel channel[WAYS];

#define ROUTE(way, position) ((way) * 8 + (position))
#define entry_of(way, number) ways[way].entry[(number) % ENTRIES]

#if WAYS == 1
#define each_way(step) step(0)
#define any_way(test) test(0)
#else
#define each_way(step) step(0); step(1)
#define any_way(test) (test(0) || test(1))
#endif

/* ---- Draining ---- */

#define is_undecided(place) (verdict[place] == UNDECIDED(epoch(g)))
#define has_undecided(way) (is_undecided(SENDER_WORD(way)) || is_undecided(RECEIVER_WORD(way)))
#define is_between_epochs(way) (verdict[SENDER_WORD(way)] >= 128 || verdict[RECEIVER_WORD(way)] >= 128)

inline decide(place) {
    if
    :: d_step { is_undecided(place) -> x = memory[place] }
       d_step { if :: is_undecided(place) -> verdict[place] = x :: else fi; x = 0 }
    :: !is_undecided(place)
    fi
}

inline decide_sender(which) { decide(SENDER_WORD(which)) }
inline decide_receiver(which) { decide(RECEIVER_WORD(which)) }

/* An evictor has the verdicts in `s` and `r`, and the rings' tails in `t`. */
inline read_way(which) {
    s[which] = verdict[SENDER_WORD(which)];
    r[which] = verdict[RECEIVER_WORD(which)];
#ifndef RING_READ_BEFORE_VERDICTS
    t[which] = ways[which].ring_tail
#endif
}

inline read_tail(which) { t[which] = ways[which].ring_tail }
inline forget_way(which) { s[which] = 0; r[which] = 0; t[which] = 0 }

/* It makes a pass over each way's entries, and then one for each entry after the last. */
#ifdef JOINING_ENTRIES_NOT_LAST
#define this_way (pass / 2)
#define is_after_last (pass % 2)
#else
#define this_way (pass % WAYS)
#define is_after_last (pass >= WAYS)
#endif

#ifdef JOINING_SLOT_FORGOTTEN
#define PASSES WAYS
#else
#define PASSES (2 * WAYS)
#endif

#ifdef RETAKEN_READ_FROM_OWN_WAY
#define retakers_verdict s[this_way]
#else
#define retakers_verdict s[source(this_way)]
#endif

#ifdef RETAKEN_GOES_TO_SENDER
#define retaker sender_of(this_way)
#else
#define retaker sender_of(source(this_way))
#endif

#ifdef JOINING_IGNORES_GENERATION
#define is_joining true
#else
#define is_joining (issue_of(x) == generation(w))
#endif

inline find_entry() {
    do
    :: pass < PASSES && at >= sent_in(s[this_way]) + is_after_last ->
       pass++;
       if :: pass < PASSES -> at = (is_after_last -> sent_in(s[this_way]) : resent_in(retakers_verdict)) :: else fi
    :: else -> break
    od;
    skip
}

inline write_back() {
    if
    :: word[slot_of(x)] != w
    :: word[slot_of(x)] == w && is_after_last ->
       if :: is_joining -> word[slot_of(x)] = with(w, sender_of(this_way), HELD) :: else fi
    :: else ->
       if
       :: at < retaken_in(retakers_verdict) -> word[slot_of(x)] = WORD(issue_of(x) + 2, retaker, HELD)
       :: at >= retaken_in(retakers_verdict) && at < freed_in(r[this_way]) ->
          word[slot_of(x)] = WORD(issue_of(x) + 1, NOBODY, FREE)
       :: at >= freed_in(r[this_way]) && at < received_in(r[this_way]) ->
          word[slot_of(x)] = WORD(issue_of(x) + 1, receiver_of(this_way), HELD)
       :: else ->
          word[slot_of(x)] = WORD(issue_of(x), NOBODY, QUEUED);
          route[slot_of(x)] = ROUTE(this_way, t[this_way] + at - received_in(r[this_way]))
       fi
    fi
}

inline note_unused(which) {
#ifndef UNUSED_WAY_STAYS_UNDELIVERED
    if :: !sent_in(s[which]) -> clear_flags(epoch(g), UNDELIVERED(which)) :: else fi
#else
    skip
#endif
}

#ifdef EPOCH_NOT_CHECKED
#define is_still true
#else
#define is_still (epoch(gate) == epoch(g))
#endif

#define has_entry (is_going && pass < PASSES)
#define is_cached (entry_of(this_way, at) && state(word[slot_of(entry_of(this_way, at))]) == CACHED)

/* What is read just before a look at the epoch is believed only if that is unchanged. So such reads
 * are one step with the look. */
inline evict() {
    d_step { flush(me); close_gate(); is_going = any_way(has_undecided) }
#ifdef RING_READ_BEFORE_VERDICTS
    d_step { each_way(read_tail) }
#endif
    if
    :: d_step {
           is_going -> is_going = false;
#ifndef NO_BARRIER
           flush(OPENER); flush(PEER)
#endif
       }
#ifdef RECEIVER_DECIDED_FIRST
       each_way(decide_receiver); each_way(decide_sender)
#else
       each_way(decide_sender); each_way(decide_receiver)
#endif
    :: !is_going
    fi;
    d_step {
        /* Between two epochs the verdicts mean nothing, and no slot is cached. */
        is_going = is_still && !any_way(is_between_epochs);
        if :: is_going -> each_way(read_way); at = resent_in(retakers_verdict); find_entry() :: else fi
    }
    do
    :: d_step { has_entry && is_cached -> x = entry_of(this_way, at); w = word[slot_of(x)]; is_going = is_still }
       d_step { if :: is_going -> write_back() :: else fi; at++; x = 0; w = 0; find_entry() }
    :: d_step { has_entry && !is_cached -> is_going = is_still; at++; find_entry() }
    :: atomic {
           !has_entry ->
           if :: is_going -> clear_flags(epoch(g), UNDRAINED); each_way(note_unused) :: else fi;
           g = 0; each_way(forget_way); pass = 0; at = 0; is_going = false;
           break
       }
    od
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

/* ---- Delivering ---- */

#define is_undelivered(way) (epoch(gate) == n && gate & UNDELIVERED(way))
#define next_cell(way) channel[way].cell[t[0] + at - r[0]]
#define last_tail (t[0] + s[0] - r[0])

#ifdef ONE_FLAG_FOR_BOTH_WAYS
#define DELIVERED(way) (UNDELIVERED(0) | UNDELIVERED(1))
#else
#define DELIVERED(way) UNDELIVERED(way)
#endif

/* Ends the circuit that the way's channel names as `n`. */
inline end_circuit(way) {
    if :: is_undelivered(way) -> evict() :: else fi;
    atomic {
        is_going = is_undelivered(way);
        if
        :: is_going ->
           s[0] = sent_in(verdict[SENDER_WORD(way)]); r[0] = received_in(verdict[RECEIVER_WORD(way)]);
           t[0] = ways[way].ring_tail; at = r[0]
        :: else
        fi
    }
#ifdef NAME_CLEARED_FIRST
    swap(channel[way].name, n, 0);
#endif
    do
    :: d_step { is_going && at < s[0] && next_cell(way) -> is_going = is_undelivered(way); at++ }
    :: d_step { is_going && at < s[0] && !next_cell(way) -> is_going = is_undelivered(way); x = entry_of(way, at) }
       d_step { if :: is_going && !next_cell(way) -> next_cell(way) = x :: else fi; at++; x = 0 }
    :: atomic {
           !(is_going && at < s[0]) ->
#ifdef TAIL_BY_STORE
           if :: is_going -> channel[way].tail = last_tail :: else fi;
#else
           if :: is_going && channel[way].tail < last_tail -> channel[way].tail = last_tail :: else fi;
#endif
           forget_way(0); at = 0;
           break
       }
    od;
    atomic { if :: is_going -> clear_flags(n, DELIVERED(way)) :: else fi; is_going = false }
    d_step { if :: channel[way].name == n -> channel[way].name = 0 :: else fi; n = 0 }
}

#define LOCALS byte g, n, s[WAYS], r[WAYS], t[WAYS], x, pass, at, handle; short w, cached; bool is_going
