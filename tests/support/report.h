/* These ask the daemon for reports, through the library and on a connection of their own. A report
 * reflects all that clients did before it; only the reclaim after a client's end needs an AWAIT.
 * Results last until the test ends. */
#pragma once

#include "tests/support/daemon.h"
#include "tests/support/value.h"

/* `arguments` is NULL or an object, as from value_of("{s:s}", "pool", "frames"). */
json_t *report(const struct daemon *daemon, const char *method, const json_t *arguments);
/* Asks on a given client, and returns the error. `result` may be NULL. */
int report_try(poold_client *client, const char *method, const json_t *arguments, json_t **result);

/* These return the pool's entry in `stats`, and one number from it. */
json_t *report_pool(const struct daemon *daemon, const char *pool);
int64_t report_stat(const struct daemon *daemon, const char *pool, const char *path);
/* Returns the daemon's exact counter for an event. */
int64_t report_count(const struct daemon *daemon, const char *event);
/* Returns the history of one kind of event as an array, or of all kinds for NULL. */
json_t *report_events(const struct daemon *daemon, const char *event);
json_t *report_inspect(const struct daemon *daemon, poold_handle handle);
/* Formats a handle as reports do. */
char *handle_text(poold_handle handle);

/* Requires that `check` finds nothing. */
void assert_ledgers_sound(const struct daemon *daemon);
