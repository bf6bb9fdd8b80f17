/* The table of broken invariants, which `run` prints too. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Prints the problems in a result of the `check` request. */
void check_print_problems(FILE *out, const json_t *result);
