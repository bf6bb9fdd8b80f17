/* These add to the "frames" fixture, for tests with deadlines, templates or several pools. */
#pragma once

#include "tests/support/frames_fixture.h"

/* A test waits out the first of these delays, and never the second. */
#define BRIEF_MS 60
#define HOUR_MS 3600000

/* These take designated fields, as in OPTIONS(.ttl_ms = 5). */
#define OPTIONS(...) (&(poold_acquire_options){.size = sizeof(poold_acquire_options), __VA_ARGS__})
#define TEMPLATE(...) \
    (&(poold_template_definition){.size = sizeof(poold_template_definition), __VA_ARGS__})

/* Returns config text for another pool. */
char *pool_config(const char *name, const char *mode, size_t slot_size, size_t slots);
poold_pool *open_pool(poold_client *client, const char *pool);
/* Registers `text`, without its NUL, as a template on "frames", and opens it. */
poold_template *frames_template(poold_client *client, const char *name, const char *text);
/* Returns the template's entry in `stats`. */
json_t *report_template(const struct daemon *daemon, const char *name);
/* Returns how many slots of "frames" are in a state, or 0 if `stats` does not list it. */
int64_t frames_count_state(const struct daemon *daemon, const char *state);
/* Acquires one slot, and waits for it if need be. */
poold_slot frames_await_slot(struct user user);
/* Requires that no slot can be had now. */
void assert_none_free(struct user user);
/* Returns once the daemon has acted on every deadline up to `ms` from now. To know that, it waits
 * for a delayed release in a pool of its own. */
void await_deadlines(const struct daemon *daemon, int ms);
/* Disconnects, requires that every slot comes back and that `check` passes, and stops the daemon.
 * The client may be NULL. */
void finish_all_free(struct daemon *daemon, poold_client *client);

#define assert_refused(wire, method, arguments, code) \
    assert_text_at(wire_refused(wire, method, arguments), "code", code)
