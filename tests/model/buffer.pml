/* The threads' store buffers, for the plain stores with which they commit a step
 * (proto/ledger/eviction.h). A store is seen at some later time: at the latest when its thread makes
 * another, which is a release, or a locked instruction, or when anyone makes a barrier. Its thread's
 * next load does not wait for it.
 *
 * The model says how many PLACES there are, and which THREADS, from 1 on, store to them. */

#define OPEN 1
#define UNDRAINED 2
#define UNDELIVERED(way) (4 << (way))
#define GATE(number, flags) ((number) * 16 + (flags))
#define epoch(g) ((g) >> 4)
#define CACHED OFFERED /* these models have no offers */

byte gate, memory[PLACES];
byte buffered_at[THREADS] = NONE, buffered[THREADS];

#define is_buffering(who) (buffered_at[(who) - 1] != NONE)

inline flush(who) {
    if
    :: who <= THREADS && is_buffering(who) ->
       memory[buffered_at[who - 1]] = buffered[who - 1]; buffered_at[who - 1] = NONE; buffered[who - 1] = 0
    :: else
    fi
}

inline store(to, value) { flush(me); buffered_at[me - 1] = to; buffered[me - 1] = value }

inline close_gate() { gate = gate & ~OPEN; g = gate }

inline clear_flags(number, flags) {
    if :: epoch(gate) == number -> gate = gate & ~(flags) :: else fi
}
