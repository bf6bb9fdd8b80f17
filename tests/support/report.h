/* The daemon's reports, asked for through the library on a connection of their own. A report sees
 * all that clients did before it; only reclaim after a client's end needs an AWAIT. Results last
 * until the test ends. */
#pragma once

#include "tests/support/daemon.h"
#include "tests/support/value.h"

/* `arguments` is NULL or an object, as from value_of("{s:s}", "pool", "frames"). */
json_t *report(const struct daemon *daemon, const char *method, const json_t *arguments);
/* The same on a given client, returning the error. `result` may be NULL. */
int report_try(poold_client *client, const char *method, const json_t *arguments, json_t **result);

/* The pool's entry in `stats`, and one number from it. */
json_t *report_pool(const struct daemon *daemon, const char *pool);
int64_t report_stat(const struct daemon *daemon, const char *pool, const char *path);
/* The daemon's exact counter for an event. */
int64_t report_count(const struct daemon *daemon, const char *event);
/* The whole history of one event, or with NULL of all, as an array. */
json_t *report_events(const struct daemon *daemon, const char *event);
json_t *report_inspect(const struct daemon *daemon, poold_handle handle);
/* A handle as reports spell it. */
char *handle_text(poold_handle handle);

/* Requires that `check` finds nothing. */
void assert_ledgers_sound(const struct daemon *daemon);
