/* Models a circuit, with its opener, that thread's peer and a third party. The opener may open it
 * before any send, and again after each end. With one way it sends a stream. With two, the peer
 * answers each message on a second queue, which it may name as the way back before any reply.
 *
 * channel.pml checks the ring, so here an ordinary send or receive is one step, and the ring does not
 * wrap round. The entries do. */

#if defined(EVICTION) /* a report drains the circuit, while one slot goes round */
#define SLOTS 1
#define MESSAGES 3
#define THIRD_DRAINS
#elif defined(DELIVERY) /* the daemon ends the circuit, and halts, with two slots under way */
#define SLOTS 2
#define MESSAGES 2
#define THIRD_ENDS
#define HALTS THIRD
#elif defined(SLEEPING) /* the receiver sleeps when it finds nothing */
#define SLOTS 2
#define MESSAGES 3
#define SLEEPS
#elif defined(MISUSE) /* another of the sender's threads releases one of its handles */
#define SLOTS 1
#define MESSAGES 2
#define MAY_MISUSE true
#elif defined(SENDER_HALTS)
#define SLOTS 2
#define MESSAGES 3
#define HALTS OPENER
#elif defined(RECEIVER_HALTS)
#define SLOTS 2
#define MESSAGES 3
#define HALTS PEER
#elif defined(RUN) || defined(RUN_TOO_LONG) /* it sends two at a time, with entries for both or for one */
#define SLOTS 2
#define MESSAGES 4
#define ENTRIES (SLOTS + RUNS)
#ifdef RUN
#define RUNS 2
#else
#define RUNS 1
#endif
#define MAY_GROW false
#define OPENS_ONCE true
#define THIRD_DRAINS
#define THIRD_BEGINS (begun[0] > 2)
#else
#define WAYS 2
#if defined(TWO_WAY_EVICTION) /* one slot goes back and forth, for a whole lap of the entries */
#define SLOTS 1
#define MESSAGES 2
#define THIRD_DRAINS
#elif defined(TWO_WAY_DELIVERY) /* the daemon ends either way, and may be slow enough for another epoch */
#define SLOTS 1
#define MESSAGES 2
#define THIRD_ENDS
#elif defined(TWO_WAY_DAEMON_HALTS)
#define SLOTS 1
#define MESSAGES 1
#define THIRD_ENDS
#define HALTS THIRD
#elif defined(TWO_WAY_SLEEPING) /* both sleep when they find nothing */
#define SLOTS 1
#define MESSAGES 3
#define SLEEPS
#elif defined(TWO_WAY_PIPELINE) /* the opener does not wait for the first reply */
#define SLOTS 2
#define MESSAGES 2
#define AHEAD 2
#define THIRD_DRAINS
#define THIRD_BEGINS (begun[1] > 0)
#elif defined(TWO_WAY_JOINING) /* a slot joins the way back, which stale entries of the way out name */
#define SLOTS 2
#define MESSAGES 1
#define MAY_GROW true
#define THIRD_DRAINS
#elif defined(TWO_WAY_OPENER_HALTS)
#define SLOTS 1
#define MESSAGES 3
#define HALTS OPENER
#elif defined(TWO_WAY_PEER_HALTS) /* perhaps while a slot is joining the way back */
#define SLOTS 2
#define MESSAGES 2
#define MAY_GROW true
#define HALTS PEER
#endif
#endif

#ifndef WAYS
#define WAYS 1
#endif
#ifndef ENTRIES
#define ENTRIES (SLOTS + 1)
#endif
#ifndef HALTS
#define HALTS NOBODY
#endif
#ifndef AHEAD
#define AHEAD 1
#endif
#ifndef MAY_GROW /* a thread may take a slot from the ledger though it could retake one */
#define MAY_GROW (WAYS == 1)
#endif
#ifndef OPENS_ONCE
#define OPENS_ONCE false
#endif
#ifndef THIRD_BEGINS /* this and the last keep a search small */
#define THIRD_BEGINS true
#endif
#ifndef MAY_MISUSE
#define MAY_MISUSE false
#endif

#define OPENER 1
#define PEER 2
#define THIRD 3

#define SENDER_WORD(way) (way)
#define RECEIVER_WORD(way) (WAYS + (way))
#define PLACES (2 * WAYS)
#define THREADS 2

#include "common.pml"
#include "buffer.pml"

property(one_holder);
property(no_false_report);
property(once_and_in_order);
property(sent_arrives);
property(receiver_is_woken);
property(tail_is_right);
property(nothing_lost);
property(can_open_again);

#include "circuit_eviction.pml"
#include "circuit_ends.pml"

proctype processors() {
    do
    :: d_step { is_buffering(OPENER) -> flush(OPENER) }
    :: d_step { is_buffering(PEER) -> flush(PEER) }
    od
}

/* Writes the entry of a slot that then fails to join, and is released instead. */
inline abandon_entry() {
    d_step { if :: end && has_free -> take_from_ledger(); entry_of(OUT, sent_in(sends)) = handle :: else fi }
    if :: handle -> release() :: else fi
}

proctype opening() {
    byte me = OPENER, round;
    LOCALS;
    ENDS;
    {
        do
        :: round < MESSAGES && (WAYS == 1 || round < arrived[WAYS - 1] + AHEAD) ->
           acquire();
#ifdef RUNS
           d_step { follower = handle; handle = 0; round++ }
           acquire();
           d_step { x = follower; follower = handle; handle = x; x = 0 }
#endif
           send();
#ifdef TWO_WAY_JOINING
           if :: abandon_entry() :: true fi;
#endif
           round++
#if WAYS == 2
        :: round > arrived[IN] && (round == MESSAGES || round == arrived[IN] + AHEAD) -> receive(); release()
#endif
        :: else -> break
        od
    }
#if HALTS == OPENER
    unless { HALTED }
#endif
}

proctype following() {
    byte me = PEER;
    LOCALS;
    ENDS;
    {
        do
        :: arrived[IN] == MESSAGES -> break
        :: arrived[IN] < MESSAGES ->
           receive();
           release();
#if WAYS == 2
           acquire();
           send()
#endif
        od
    }
#if HALTS == PEER
    unless { HALTED }
#endif
}

proctype disturbing() {
    byte me = THIRD, its_way;
    LOCALS;
    {
#if defined(THIRD_DRAINS)
        THIRD_BEGINS && gate & UNDRAINED -> evict()
#elif defined(THIRD_ENDS)
        if
        :: d_step { channel[0].name -> n = channel[0].name }
        :: d_step { WAYS == 2 && channel[WAYS - 1].name -> its_way = 1; n = channel[WAYS - 1].name }
        fi;
        end_circuit(its_way);
        its_way = 0
#elif defined(MISUSE)
        d_step { senders_handle -> handle = senders_handle; misused = handle }
        release_in_ledger(OPENER)
#else
        skip
#endif
    }
#if HALTS == THIRD
    unless { HALTED }
#endif
}

inline end_every_way() {
    for (index : 0 .. WAYS - 1) { n = channel[index].name; if :: n -> end_circuit(index) :: else fi }
}

#define has_halted_end (HALTS == OPENER || HALTS == PEER)
#define way_of_route (route[index] / 8)
#define waits_for_the_halted \
    (state(word[index]) == QUEUED && receiver_of(way_of_route) == HALTS && \
     route[index] % 8 >= channel[way_of_route].head && route[index] % 8 < channel[way_of_route].tail)

init {
    byte me = DAEMON, index;
    LOCALS;
    atomic {
        for (index : 0 .. SLOTS - 1) { word[index] = WORD(0, NOBODY, FREE) }
        /* These are left from earlier epochs. */
        ways[WAYS - 1].ring_tail = 1;
#ifdef TWO_WAY_JOINING
        entry_of(0, 1) = HANDLE(1, 1);
#endif
        index = 0;
        run processors(); run opening(); run following(); run disturbing()
    }
#if HALTS == THIRD
    subject = STOPPED; /* for all that the others can tell, it is the same if it is killed */
#elif HALTS != NOBODY
    halt_subject();
#endif
#if has_halted_end
    if
    :: subject == KILLED ->
       d_step { flush(HALTS) }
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
       end_every_way()
    :: else
    fi;
#endif
    timeout;
    atomic {
        for (index : 0 .. WAYS - 1) {
            check(receiver_is_woken, !is_asleep[index] || arrived[index] == finished[index]);
            check(sent_arrives, HALTS == receiver_of(index) || arrived[index] >= finished[index])
        }
        check(nothing_lost, has_halted_end || misused || arrived[WAYS - 1] == MESSAGES)
    }
    /* Whoever comes now must find every slot, and every message that has not arrived. */
    if
    :: subject != STOPPED || HALTS == THIRD ->
       if :: gate & UNDRAINED -> evict() :: else fi;
       end_every_way();
       atomic {
           check(can_open_again, !(gate & UNFINISHED));
           for (index : 0 .. WAYS - 1) {
               check(tail_is_right, !channel[index].cell[channel[index].tail] && channel[index].tail >= channel[index].head)
           }
           for (index : 0 .. SLOTS - 1) { check(nothing_lost, state(word[index]) == FREE || waits_for_the_halted) }
       }
    :: else
    fi
}
