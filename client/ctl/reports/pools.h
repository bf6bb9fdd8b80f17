/* Prints the parts of the reports on pools and on the daemon that several commands share. */
#pragma once

#include "client/ctl/output/print.h"

/* Prints a line each for its slots by state, its memory, its use and its events. */
void stats_describe_pool(const json_t *pool);
/* Describes the daemon in one line, from the whole result of `stats`. */
struct strbuf stats_describe_daemon(const json_t *result);
/* Prints the templates in a result of the `stats` request. */
void templates_print(const json_t *stats);
/* Prints the problems in a result of the `check` request. */
void check_print_problems(FILE *out, const json_t *result);
