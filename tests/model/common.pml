/* What the models share: the state word of proto/ledger/word.h, and a client that halts.
 *
 * Each statement or atomic block makes at most one access to shared memory, as the C does; the rest
 * of a block is private to its thread, or is a ghost, which only the checks read. */

#define ABSENT 0
#define FREE 1
#define HELD 2
#define BUSY 3
#define OFFERED 4
#define SENDING 5
#define QUEUED 6
#define SHARED 7
#define MISCOUNTED 8

#define NOBODY 0
#define VICTIM 1
#define DAEMON 6
#define NONE 255

#define WORD(generation, who, how) ((generation) * 128 + (who) * 16 + (how))
#define state(w) ((w) & 7)
#define owner(w) ((w) >> 4 & 7)
#define generation(w) ((w) >> 7)
#define with(w, who, how) WORD(generation(w), who, how)
#define issued(w, who, how) WORD(generation(w) + 1, who, how)

/* A promise is a variable that stays true, so that Spin's report of a failed check names it. */
#define promise(name) bool name = true
#define check(name, condition) assert(name && (condition))

inline swap(place, from, to) {
    d_step { if :: place == from -> place = to :: else fi }
}

/* The victim halts between any two steps, or after its last. It was killed, and is reclaimed while
 * the others run; or it is stopped for ever, and they must finish without it. A stop that ends is
 * one of the interleavings that Spin tries anyway. */
mtype = { RUNNING, KILLED, STOPPED };
mtype victim = RUNNING;

#define HALTED (victim != RUNNING)

inline halt_victim() {
    if :: victim = KILLED :: victim = STOPPED fi
}
