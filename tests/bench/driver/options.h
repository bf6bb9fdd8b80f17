/* Parses the command line of `bench`. */
#pragma once

#include <stdbool.h>

#include "tests/bench/driver/rows.h"

struct options {
    int rounds;
    int ms;
    int extra_ms;        /* for further rounds of a row that is too close to call */
    const char *against; /* another build, or NULL */
    const char *results; /* a file, or NULL */
    int cpus[2];         /* the second is -1 if there is only one */
    bool list;
    char **patterns; /* of the rows to run; all if there are none */
    int pattern_count;
};

/* Ends the program after --help or a mistake. */
void options_parse(int argc, char **argv, struct options *out);
bool options_select(const struct options *options, const struct row *row);
