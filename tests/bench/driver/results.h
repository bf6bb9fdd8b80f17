/* Writes the figures for programs to read: a line for each contender, with tabs between the columns
 * that the first line names. */
#pragma once

#include <stdio.h>

#include "tests/bench/driver/series.h"

/* These end the program on a failure. */
FILE *results_open(const char *path);
void results_add(FILE *file, const struct row *row, const struct series *series);
