/* Models a call's life (proto/channel/calls.h): the caller (client/src/channel/replies.c), servers,
 * of which the first is the subject, and the daemon (daemon/engine/service.c).
 *
 * channel.pml checks the rings, so here a send or a receive is one step. The caller's table has one
 * entry, call N is sent in slot N - 1, and a handle is its slot's generation. */

#if defined(SERVERS) /* two servers race for one request */
#define CALLS 1
#define SERVER_COUNT 2
#elif defined(CANCEL) /* the first call is cancelled, and the second uses its entry */
#define CALLS 2
#define SERVER_COUNT 1
#endif

#include "common.pml"

#define CALLER 3
#define ENDED 0
#define WAITING 6
#define FAILED 7
#define ENTRY(call, status) ((call) * 8 + (status))
#define call_of(e) ((e) >> 3)
#define status_of(e) ((e) & 7)
#define has_request(slot) (state(word[slot]) == QUEUED && !is_reply[slot])
#define has_reply(slot) (state(word[slot]) == QUEUED && is_reply[slot])
#define any(has) (has(0) || has(CALLS - 1))
#define is_server(who) ((who) == SUBJECT && subject_is_open || (who) == 2 && SERVER_COUNT == 2)
#ifdef ID_WITHOUT_COUNT
#define in_flight(call) (status_of(entry) != ENDED)
#else
#define in_flight(call) (call_of(entry) == (call) && status_of(entry) != ENDED)
#endif

short word[CALLS];
bool is_reply[CALLS]; /* which ring the slot's route names */
byte entry;
bool subject_is_open = true; /* private to the daemon */

byte taker[CALLS];       /* ghost: the server that took the request */
bool is_answered[CALLS]; /* ghost */
bool is_waiting = true;  /* ghost: the caller has not finished */

property(own_reply);
property(fails_only_if_lost);
property(call_ends);
property(nothing_lost);

#define take(has, who) \
    if :: has(0) -> slot = 0 :: CALLS > 1 && has(CALLS - 1) -> slot = CALLS - 1 fi; \
    word[slot] = issued(word[slot], who, HELD)

inline release() { word[slot] = with(word[slot], NOBODY, FREE) }

inline start(call) {
    entry = ENTRY(call, WAITING);
    word[call - 1] = with(word[call - 1], NOBODY, QUEUED)
}

proctype caller() {
    byte slot;
    bool has_failed, has_looked;
#ifdef CANCEL
    start(1);
    entry = ENTRY(1, ENDED);
#endif
    start(CALLS);
    do
    :: atomic { !has_looked || any(has_reply) || status_of(entry) == FAILED -> has_looked = true }
#ifndef RING_BEFORE_STATUS
       has_failed = status_of(entry) == FAILED;
#endif
       if
       :: atomic { any(has_reply) -> take(has_reply, CALLER) }
          if
          :: in_flight(slot + 1) -> check(own_reply, slot + 1 == CALLS); release(); break
          :: else -> release()
          fi
       :: else ->
#ifdef RING_BEFORE_STATUS
          has_failed = status_of(entry) == FAILED;
#endif
          if
          :: has_failed ->
             check(fails_only_if_lost, subject == KILLED && !is_answered[CALLS - 1] &&
                                           (SERVER_COUNT == 1 || taker[CALLS - 1] == SUBJECT));
             break
          :: else
          fi
       fi
    od;
    atomic { entry = ENTRY(CALLS, ENDED); is_waiting = false }
}

inline mark_taken() { swap(entry, ENTRY(slot + 1, WAITING), ENTRY(slot + 1, me)) }

/* It answers in the request's slot, or releases that and takes another. */
inline serve() {
    do
    :: atomic { any(has_request) -> take(has_request, me); taker[slot] = me }
#ifndef MARK_AFTER_RELEASE
       mark_taken();
#endif
       if :: release(); word[slot] = issued(word[slot], me, HELD) :: skip fi;
#ifdef MARK_AFTER_RELEASE
       mark_taken();
#endif
       if
       :: in_flight(slot + 1) ->
          atomic {
              word[slot] = with(word[slot], NOBODY, QUEUED);
              is_reply[slot] = true; is_answered[slot] = true
          }
       :: else -> release()
       fi
    od
}

proctype first() { byte me = SUBJECT, slot; { serve() } unless { HALTED } }
proctype second() { byte me = 2, slot; serve() }

/* ---- The daemon ---- */

inline fail_lost_calls() {
    for (slot : 0 .. CALLS - 1) {
        atomic {
            if :: has_request(slot) && SERVER_COUNT == 1 && !subject_is_open -> release() :: else fi
        }
#ifndef UNWANTED_REPLY_STAYS
        atomic { w = (has_reply(slot) -> word[slot] : 0) }
        if :: w && !in_flight(slot + 1) -> swap(word[slot], w, with(w, NOBODY, FREE)) :: else fi
#endif
    }
    seen = entry;
    if
    :: status_of(seen) == WAITING ->
       atomic {
           w = word[call_of(seen) - 1];
           is_lost = !(generation(w) == 1 && state(w) != FREE ||
                       generation(w) == 2 && state(w) == HELD && is_server(owner(w)))
       }
#ifdef ONLY_MARKED_CALLS_FAIL
       is_lost = false
#endif
    :: status_of(seen) == SUBJECT -> is_lost = !subject_is_open
    :: else
    fi;
#ifdef FAIL_BY_STORE
    if :: is_lost -> entry = ENTRY(call_of(seen), FAILED) :: else fi;
#else
    if :: is_lost -> swap(entry, seen, ENTRY(call_of(seen), FAILED)) :: else fi;
#endif
    atomic { is_lost = false; seen = 0; w = 0; slot = 0 }
}

proctype fate() { halt_subject() }

/* One tick comes at any time, and two more each time that no other process can move. */
init {
    byte slot, seen, tick;
    short w;
    bool is_lost;
    atomic {
        for (slot : 0 .. CALLS - 1) { word[slot] = WORD(1, CALLER, HELD) }
        run fate();
        run caller();
        run first();
        if :: SERVER_COUNT == 2 -> run second() :: else fi
    }
    fail_lost_calls();
    HALTED;
    if
    :: subject == KILLED ->
       for (slot : 0 .. CALLS - 1) {
           atomic { if :: owner(word[slot]) == SUBJECT -> release() :: else fi }
       }
       subject_is_open = false;
       fail_lost_calls()
    :: else
    fi;
    for (tick : 1 .. 2) { timeout; fail_lost_calls() }
    atomic {
        timeout;
        check(call_ends, !is_waiting || subject == STOPPED &&
                                            (SERVER_COUNT == 1 || taker[CALLS - 1] == SUBJECT));
        for (slot : 0 .. CALLS - 1) {
            check(nothing_lost, state(word[slot]) == FREE || subject == STOPPED && !has_reply(slot))
        }
    }
}
