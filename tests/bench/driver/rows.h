/* The rows say what is measured. A row is one piece of work, given in the same words to each of its
 * contenders. The first contender is the subject, and the others are what it is compared with. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ROW_CONTENDERS 7 /* with room for another build */
#define FLAT 1.1         /* the same cost, within the noise between two samples */

enum unit {
    UNIT_NS, /* the default */
    UNIT_BYTES,
    UNIT_PERCENT,
    UNIT_COUNT
};

enum target {
    TARGET_NONE,
    TARGET_UNDER,   /* on the subject: its own figure is under `bound` */
    TARGET_AT_MOST, /* the subject takes at most `bound` times as long as this contender */
    TARGET_FASTER   /* the subject is at least `bound` times as fast as this contender */
};

struct contender {
    const char *label;
    const char *command; /* a sample program, and any words of its own (see params.h) */
    enum target target;
    double bound;
};

struct row {
    const char *name;
    const char *title;
    const char *words;
    struct contender contenders[ROW_CONTENDERS];
    enum unit unit;
    bool two_cpus;        /* means nothing on one */
    bool own_build_only;  /* it needs calls that another build may lack */
    int parts;            /* if set: a sample's figure covers this many of what the row reports */
    int few_rounds;       /* if set: for a figure that is slow to take and steady */
    const char *headline; /* if set: it is in the group `headline`, and the plot calls it this */
};

extern const struct row rows[];
extern const size_t row_count;

/* Labels the subject's own command, run with the programs of another build. */
extern const char other_build[];

size_t row_contender_count(const struct row *row);
