/* These run poolctl. Results last until the test ends. */
#pragma once

#include "tests/support/report.h"
#include "tests/support/scratch.h"

/* Runs poolctl to its end, with POOLD_SOCKET naming the daemon. If `daemon` is NULL, it names a
 * socket that does not exist. */
#define CTL(daemon, ...) program_finish(ctl_start(daemon, WORDS(__VA_ARGS__)))
struct program *ctl_start(const struct daemon *daemon, const char *const *arguments);

/* These return the stdout of a run that must succeed, as text or parsed. */
#define CTL_TEXT(daemon, ...) ctl_output(CTL(daemon, __VA_ARGS__))
#define CTL_JSON(daemon, ...) value_parse(CTL_TEXT(daemon, "--json", __VA_ARGS__))
char *ctl_output(const struct program *program);

/* Returns the stderr of a run that must be refused. */
#define CTL_REFUSAL(daemon, ...) ctl_refusal(CTL(daemon, __VA_ARGS__))
char *ctl_refusal(const struct program *program);

/* Describes a client that has opened the pool and taken `count` slots. The caller disconnects
 * it. */
struct ctl_holder {
    poold_client *client;
    poold_pool *pool;
    poold_slot slots[16];
};
struct ctl_holder ctl_hold(const struct daemon *daemon, const char *name, const char *pool,
                           size_t count);

/* Parses JSON Lines into an array. */
json_t *ctl_json_lines(const char *text);
/* Cuts each run of spaces down to one, so that a test need not know the column widths. */
char *ctl_squeeze(const char *text);
/* Requires that nothing in the text could control a terminal. */
void assert_printable(const char *text);
