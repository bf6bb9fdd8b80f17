/* Models the doorbells of proto/ledger/wake.c. A sleep here has no time limit, since the limit that
 * the C has would hide a lost wake-up. */

byte wanted[DOORBELLS]; /* armings:7 | WANTED_BY_CLIENT:1 */
byte sequence[DOORBELLS];
byte sleepers[DOORBELLS]; /* the futex's queue: a bit for each thread */

#define DOORBELL_LOCALS byte seen_sequence, armed

inline doorbell_arm(doorbell) {
    seen_sequence = sequence[doorbell];
#ifdef ARMING_NOT_COUNTED
    wanted[doorbell] = 1
#else
    wanted[doorbell] = (wanted[doorbell] + 2) | 1
#endif
}

inline doorbell_sleep(doorbell) {
    atomic {
#ifdef SLEEP_IGNORES_SEQUENCE
        seen_sequence = sequence[doorbell];
#endif
        if
        :: sequence[doorbell] == seen_sequence -> sleepers[doorbell] = sleepers[doorbell] | 1 << me
        :: else
        fi;
        seen_sequence = 0
    }
    !(sleepers[doorbell] & 1 << me)
}

inline doorbell_signal(doorbell) {
    if
    :: atomic { wanted[doorbell] & 1 -> armed = wanted[doorbell] }
#ifdef DISARM_BEFORE_WAKE
       swap(wanted[doorbell], armed, armed - 1);
#endif
       sequence[doorbell]++;
       sleepers[doorbell] = 0;
       atomic { swap(wanted[doorbell], armed, armed - 1); armed = 0 }
    :: else
    fi
}

#define asleep(doorbell) (sleepers[doorbell] & ~(1 << SUBJECT))
