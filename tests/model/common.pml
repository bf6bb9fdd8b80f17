/* The models share these: the state word of proto/ledger/word.h, and a client that halts, which is
 * called the subject.
 *
 * Each statement or atomic block makes at most one access to shared memory, as the C does; the rest
 * of a block is private to its thread, or is a ghost variable, which only the checks read. */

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
#define SUBJECT 1
#define DAEMON 6
#define NONE 255

#define WORD(generation, who, how) ((generation) * 128 + (who) * 16 + (how))
#define state(w) ((w) & 7)
#define owner(w) ((w) >> 4 & 7)
#define generation(w) ((w) >> 7)
#define with(w, who, how) WORD(generation(w), who, how)
#define issued(w, who, how) WORD(generation(w) + 1, who, how)

/* A property is a variable that stays true, so that Spin's report of a failed check names it. */
#define property(name) bool name = true
#define check(name, condition) assert(name && (condition))

inline swap(place, from, to) {
    d_step { if :: place == from -> place = to :: else fi }
}

/* The subject halts between any two steps, or after its last. Either it is killed, and is
 * reclaimed while the others run, or it is stopped for ever, and they must finish without it. A
 * stop that ends is one of the interleavings that Spin tries anyway. */
mtype = { RUNNING, KILLED, STOPPED };
mtype subject = RUNNING;

#define HALTED (subject != RUNNING)

inline halt_subject() {
    if :: subject = KILLED :: subject = STOPPED fi
}
