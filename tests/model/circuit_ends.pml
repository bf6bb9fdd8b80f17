/* A part of circuit.pml: the calls of the opener and of its peer (client/src/slots/circuit_end.c,
 * client/src/channel/circuit.c). A thread has ends in the epoch `end`. It knows their channels' names
 * as `sending` and `receiving`, and their words as `sends` and `receipts`. */

#define ENDS byte end, sending, receiving, sends, receipts, follower, done; bool has_counted, must_end

#define OUT (me - OPENER)
#define IN (PEER - me)

/* A slot's bytes say which message it is. */
#define MESSAGE(way, number) ((way) * 8 + (number))
byte bytes[SLOTS];

byte holder[SLOTS], latest[SLOTS];                /* ghost */
byte begun[WAYS], finished[WAYS], arrived[WAYS];  /* ghost: the number of the last message that has */
byte senders_handle, misused;                     /* ghost */
bool is_asleep[WAYS], is_due[WAYS];               /* ghost */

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
        flush(me);
        if
        :: is_held_by(who) -> word[slot_of(handle)] = WORD(issue_of(handle), NOBODY, FREE)
        :: else -> check(no_false_report, misused == handle)
        fi
    }
}

/* Sets `has_counted` to `counts`, which may read the verdicts. */
inline give_up(counts) {
    evict();
    atomic {
        has_counted = counts;
        if :: me == PEER -> peer = HAS_LEFT :: else fi;
        end = 0; sending = 0; receiving = 0; sends = 0; receipts = 0
    }
}

#define sends_count (verdict[SENDER_WORD(OUT)] == sends)
#define receipts_count (verdict[RECEIVER_WORD(IN)] == receipts)

/* ---- Acquiring ---- */

#define has_free (state(word[0]) == FREE || state(word[SLOTS - 1]) == FREE)
#define may_retake (end && freed_in((WAYS == 2 -> receipts : memory[RECEIVER_WORD(0)])) > retaken_in(sends))
#define retaken_as(number) later(entry_of(source(OUT), number), 2)

inline take_from_ledger() {
    flush(me);
    x = state(word[0]) != FREE;
    word[x] = issued(word[x], me, HELD); handle = HANDLE(x, generation(word[x])); x = 0;
    become_holder()
}

/* In the C it evicts once it finds no slot. Here it may also wait, as if it had come later. */
inline acquire() {
    do
    :: handle -> break
    :: d_step {
           !handle && may_retake ->
           handle = retaken_as(retaken_in(sends)); sends = sends + COUNTS(0, 1, 0); store(SENDER_WORD(OUT), sends)
       }
       if :: d_step { gate & OPEN -> has_counted = true } :: !(gate & OPEN) -> give_up(sends_count) fi;
       d_step { if :: has_counted -> become_holder() :: else -> handle = 0 fi; has_counted = false }
    :: d_step { !handle && has_free && (MAY_GROW || !may_retake) -> take_from_ledger() }
    od;
    atomic { begun[OUT]++; bytes[slot_of(handle)] = MESSAGE(OUT, begun[OUT]); senders_handle = MAY_MISUSE * handle }
}

/* ---- Opening ---- */

inline clear_way(which) {
    for (at : 0 .. ENTRIES - 1) {
#ifndef OPENING_KEEPS_ENTRIES
        ways[which].entry[at] = 0;
#endif
        ways[which].stamps[at] = 0
    }
    memory[SENDER_WORD(which)] = 0; memory[RECEIVER_WORD(which)] = 0; at = 0
}

inline undecide_way(which) { verdict[SENDER_WORD(which)] = UNDECIDED(end); verdict[RECEIVER_WORD(which)] = UNDECIDED(end) }

#ifdef REOPENS_UNDER_PEER
#define has_no_peer true
#else
#define has_no_peer (peer == HAS_LEFT || !(peer & JOINED))
#endif

#ifdef REOPENS_BEFORE_WAY_BACK_ENDS
#define is_finished (!(gate & (UNDRAINED | UNDELIVERED(0))))
#else
#define is_finished (!(gate & UNFINISHED))
#endif

inline open_circuit() {
    is_going = is_finished && !(OPENS_ONCE && gate);
    if
    :: d_step { is_going && has_no_peer -> peer = HAS_LEFT; is_going = false }
       gate = GATE(epoch(gate) + 1, 0);
       d_step {
#ifdef OPENING_KEEPS_WAY_BACK
           clear_way(0);
#else
           each_way(clear_way);
#endif
           end = epoch(gate) + 1; each_way(undecide_way); peer = end
       }
       gate = GATE(end, OPEN | UNFINISHED)
    :: d_step { !(is_going && has_no_peer) -> is_going = false }
    fi
}

#if defined(OPENER_LOOKS_ONCE)
#define is_unwelcome (me == PEER && channel[OUT].is_wanted)
#elif defined(PEER_LOOKS_ONCE)
#define is_unwelcome (me == OPENER && channel[OUT].is_wanted)
#else
#define is_unwelcome channel[OUT].is_wanted
#endif

/* This is circuit_consider(). It sets `must_end` if the circuit has to be ended at once. */
inline consider() {
    if
    :: !channel[OUT].name && !channel[OUT].is_wanted && (me == OPENER || end && !sending) ->
       if :: end && !(gate & OPEN) -> give_up(false) :: else -> is_going = me == PEER fi;
       if :: me == OPENER && !end -> open_circuit(); is_going = end > 0 :: else fi;
       if
       :: d_step { is_going -> ways[OUT].ring_tail = channel[OUT].tail; is_going = false }
          d_step { channel[OUT].name = end; sending = end }
          must_end = is_unwelcome
       :: !is_going
       fi
    :: else
    fi
}

/* ---- Sending ---- */

#define is_oldest_retaken(h) (resent_in(sends) != retaken_in(sends) && (h) == retaken_as(resent_in(sends)))

#ifdef RUN_OVERWRITES_ENTRIES
#define run_fits true
#else
#define run_fits (sent_in(sends) - resent_in(sends) + 2 <= ENTRIES)
#endif

#ifdef JOINS_AT_CLOSED_GATE
#define may_join true
#else
#define may_join (gate & OPEN)
#endif

inline resend(h) { entry_of(OUT, sent_in(sends)) = h; sends = sends + COUNTS(1, 0, 1); x++ }
inline stamp(number) { ways[OUT].stamps[(number) % ENTRIES] = (number) + 1 }

/* Sends `handle`, and in the same step the `follower` if it can. Sets `done` to how many it has tried. */
inline send_on_circuit() {
    if
    :: d_step { is_oldest_retaken(handle) -> resend(handle) }
#ifdef RUNS
       d_step { if :: follower && run_fits && is_oldest_retaken(follower) -> resend(follower) :: else fi }
#endif
    :: d_step { !is_oldest_retaken(handle) -> is_going = is_held_by(me); if :: is_going -> entry_of(OUT, sent_in(sends)) = handle :: else fi }
       is_going = is_going && may_join;
       d_step {
           flush(me);
           if
           :: is_going && is_held_by(me) ->
              word[slot_of(handle)] = WORD(issue_of(handle), THIRD, CACHED); sends = sends + COUNTS(1, 0, 0); x++
           :: else
           fi;
           is_going = false
       }
    fi;
    if
    :: d_step {
           x -> done = x; x = 0;
#ifdef STAMP_BEFORE_COMMIT
           stamp(sent_in(sends) - 1);
#endif
           store(SENDER_WORD(OUT), sends)
       }
       has_counted = gate & OPEN;
       /* These are release stores, so the word is seen first. */
#ifdef RUNS
       d_step { if :: has_counted && done == 2 -> flush(me); stamp(sent_in(sends) - 2) :: else fi }
#endif
       d_step { if :: has_counted -> flush(me); stamp(sent_in(sends) - 1); n = 0 :: else fi }
    :: !x
    fi
}

#define last_cell channel[OUT].cell[channel[OUT].tail]

inline send_on_ring() {
    settle(slot_of(handle));
    atomic {
        flush(me);
        if
        :: is_held_by(me) ->
           do :: last_cell -> channel[OUT].tail++ :: else -> break od;
           word[slot_of(handle)] = WORD(issue_of(handle), NOBODY, QUEUED);
           route[slot_of(handle)] = ROUTE(OUT, channel[OUT].tail); last_cell = handle; channel[OUT].tail++
        :: else -> check(no_false_report, misused == handle); begun[OUT]--
        fi
    }
    channel[OUT].is_wanted = false
}

#ifdef DOUBTFUL_RUN_COUNTS_AS_ONE
#define has_follower_gone (has_counted && done == 2 && end)
#else
#define has_follower_gone (has_counted && done == 2)
#endif

inline let_go(h) { if :: h -> holder[slot_of(h)] = NOBODY :: else fi }

inline send() {
    d_step { let_go(handle); let_go(follower) }
    do
    :: !handle -> break
    :: handle ->
       consider();
       n = (must_end -> sending : channel[OUT].name);
       if :: n && n == sending && !must_end -> send_on_circuit() :: else fi;
       if
       :: n -> if :: n == sending -> give_up(done && sends_count) :: else fi; end_circuit(OUT)
       :: else
       fi;
       if :: !has_counted -> send_on_ring() :: else fi;
       d_step {
           handle = (has_follower_gone -> 0 : follower); finished[OUT] = begun[OUT] - (handle > 0);
           follower = 0; done = 0; has_counted = false; must_end = false
       }
    od
}

/* ---- Receiving ---- */

#define first_cell channel[IN].cell[channel[IN].head]
#define is_stamped (ways[IN].stamps[received_in(receipts) % ENTRIES] == received_in(receipts) + 1)

inline arrive() {
    become_holder();
    check(once_and_in_order, bytes[slot_of(handle)] == MESSAGE(IN, arrived[IN] + 1));
    arrived[IN]++
}

inline try_ring() {
    atomic {
        if
        :: !handle && first_cell ->
           x = first_cell;
           check(sent_arrives, word[slot_of(x)] == WORD(issue_of(x), NOBODY, QUEUED) &&
                                   route[slot_of(x)] == ROUTE(IN, channel[IN].head));
           flush(me);
           word[slot_of(x)] = WORD(issue_of(x) + 1, me, HELD);
           handle = later(x, 1); channel[IN].head++; x = 0;
           arrive()
        :: else
        fi
    }
}

/* Leaves `n` as it is if the circuit has to be ended or the step is in doubt, and otherwise 0. */
inline receive_from_circuit() {
    if
#ifdef JOINS_BEFORE_RING
    :: n != receiving ->
#else
    :: n != receiving && !first_cell ->
#endif
       if :: end && !(gate & OPEN) -> give_up(false) :: else fi;
       d_step {
           if
           :: me == PEER && !end && peer == n -> peer = n | JOINED; end = n; receiving = n
           :: me == OPENER && end == n -> receiving = n
           :: else
           fi
       }
#ifdef HALF_DELIVERED_READS_EMPTY
    :: n != receiving && first_cell -> n = 0
#endif
    :: else
    fi;
    if
    :: d_step {
           n && n == receiving && is_stamped ->
           handle = later(entry_of(IN, received_in(receipts)), 1); receipts = receipts + COUNTS(0, 1, 0);
           store(RECEIVER_WORD(IN), receipts)
       }
       d_step { if :: gate & OPEN -> arrive(); n = 0 :: else fi }
    :: n && n == receiving && !is_stamped -> if :: gate & OPEN -> n = 0 :: else fi
    :: !n || n != receiving
    fi
}

inline end_incoming() {
    if :: n == receiving -> give_up(handle && receipts_count) :: else fi;
    if
    :: d_step { has_counted -> arrive(); n = 0; has_counted = false }
    :: d_step { !has_counted -> handle = 0 } end_circuit(IN)
    fi
}

/* This is take_available(). poold_recv() has the same order. */
inline try_receive() {
#ifdef RING_BEFORE_NAME
    try_ring();
    if
    :: !handle && channel[IN].name ->
#else
    if
    :: channel[IN].name && channel[IN].tail <= channel[IN].head ->
#endif
       n = channel[IN].name;
       if
       :: n -> receive_from_circuit(); if :: n -> end_incoming(); try_ring() :: else fi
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
    channel[IN].is_wanted = true;
#ifdef SLEEPS_ON_CIRCUIT
    is_asleep[IN] = !first_cell;
#else
    n = channel[IN].name;
    if :: n -> end_incoming() :: else fi;
    is_asleep[IN] = !channel[IN].name && !first_cell;
#endif
    d_step { !is_asleep[IN] || !channel[IN].is_wanted -> is_asleep[IN] = false }
}

inline receive() {
    do
    :: handle -> break
#ifdef SLEEPS
    :: !handle -> try_receive(); if :: !handle -> sleep() :: else fi
#else
    /* Polling in vain changes nothing. A message that it should find, it must. */
    :: d_step {
           !handle && (first_cell || channel[IN].name && (channel[IN].name != receiving || is_stamped || !(gate & OPEN))) ->
           is_due[IN] = finished[IN] > arrived[IN]
       }
       try_receive();
       atomic { check(sent_arrives, handle || !is_due[IN]); is_due[IN] = false }
#endif
    od
}

#define holds_from_circuit (freed_in(receipts) != received_in(receipts))

inline release() {
    if
    :: atomic {
           holds_from_circuit && handle == later(entry_of(IN, freed_in(receipts)), 1) ->
           let_go(handle); receipts++; store(RECEIVER_WORD(IN), receipts); has_counted = true
       }
    :: atomic { let_go(handle) } /* out of turn, or on another thread */
    fi;
    if :: (has_counted || !holds_from_circuit) && end && !(gate & OPEN) -> give_up(has_counted && receipts_count) :: else fi;
    if :: !has_counted -> release_in_ledger(me) :: else fi;
    d_step { handle = 0; has_counted = false }
}
