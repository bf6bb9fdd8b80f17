/* proto/ledger/wake.c, for BELLS things to wait for. A sleep here has no time limit, so the protocol is
 * checked without the 100 ms that would hide a lost wake-up. */

byte wanted[BELLS]; /* armings:7 | WANTED_BY_CLIENT:1 */
byte sequence[BELLS];
byte sleepers[BELLS]; /* the futex's queue: a bit for each thread */

#define BELL_LOCALS byte ticket, armed

inline bell_arm(bell) {
    ticket = sequence[bell];
#ifdef ARMING_NOT_COUNTED
    wanted[bell] = 1
#else
    wanted[bell] = (wanted[bell] + 2) | 1
#endif
}

inline bell_sleep(bell) {
    atomic {
#ifdef SLEEP_IGNORES_TICKET
        ticket = sequence[bell];
#endif
        if :: sequence[bell] == ticket -> sleepers[bell] = sleepers[bell] | 1 << me :: else fi;
        ticket = 0
    }
    !(sleepers[bell] & 1 << me)
}

inline bell_ring(bell) {
    if
    :: atomic { wanted[bell] & 1 -> armed = wanted[bell] }
#ifdef DISARM_BEFORE_WAKE
       swap(wanted[bell], armed, armed - 1);
#endif
       sequence[bell]++;
       sleepers[bell] = 0;
       atomic { swap(wanted[bell], armed, armed - 1); armed = 0 }
    :: else
    fi
}

#define asleep(bell) (sleepers[bell] & ~(1 << VICTIM))
