/* The table of leaks, which `run` prints too. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Prints a result of the `leaks` request; nothing if it is empty. */
void leaks_print(FILE *out, const json_t *result);
/* Prints an array of holders that each have a `reason`. */
void leaks_print_groups(FILE *out, const json_t *leaks);
