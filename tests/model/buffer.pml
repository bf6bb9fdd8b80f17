/* A thread's store buffer, for the plain store with which it commits a step (proto/ledger/eviction.h).
 * The store is seen at some later time: at the latest when its thread makes a locked instruction, or
 * anyone makes a barrier. Its thread's next load does not wait for it. */

#define OPEN 1
#define UNDRAINED 2
#define UNDELIVERED 4
#define GATE(number, flags) ((number) * 8 + (flags))
#define epoch(g) ((g) >> 3)
#define CACHED OFFERED /* these models have no offers */

inline flush(store, place) {
    if :: store != NONE -> place = store; store = NONE :: else fi
}

inline close_gate() { gate = gate & ~OPEN; g = gate }

inline clear_flags(number, flags) {
    if :: epoch(gate) == number -> gate = gate & ~(flags) :: else fi
}
