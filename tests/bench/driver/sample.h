/* Takes one sample: runs a contender's program, which prints a figure and perhaps a note.
 *
 * The program and all that it starts form a process group. So a terminal's interrupt lets it
 * finish and clean up, and whatever a failure leaves running is ended before the next sample. */
#pragma once

#include <limits.h>

#include "tests/bench/driver/rows.h"

#define SAMPLE_TEXT 1024

/* These settings are the same for every sample of a run. */
struct setting {
    char programs[PATH_MAX]; /* the folder of the sample programs; poold is in the one above */
    char other_programs[PATH_MAX]; /* the same for another build, or empty */
    char folder[PATH_MAX];         /* for sockets, configs and output */
    int cpus[2];                   /* the second is -1 if there is only one */
    int ms;
};

enum sample_status {
    SAMPLE_TAKEN,
    SAMPLE_MISSING, /* the program was not built */
    SAMPLE_SKIPPED, /* the row needs a second CPU */
    SAMPLE_FAILED
};

/* These are further figures for operations that were timed one by one. The main figure is their
 * median. */
enum tail_part {
    TAIL_P999,
    TAIL_MAXIMUM,
    TAIL_TIMER,
    TAIL_PARTS
};

struct sample {
    enum sample_status status;
    double figure;
    double tail[TAIL_PARTS]; /* printed after the figure and the word "tail"; else 0 */
    char text[SAMPLE_TEXT];  /* the note, or the cause of a failure */
};

bool sample_can_run(const struct setting *setting, const struct contender *contender);
void sample_take(const struct setting *setting, const struct row *row,
                 const struct contender *contender, struct sample *out);
