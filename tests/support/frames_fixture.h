/* Most tests use this fixture: a daemon with one pool, "frames", and clients of that pool. */
#pragma once

#include "tests/support/await.h"
#include "tests/support/report.h"
#include "tests/support/wire.h"

#define FRAME_SIZE 200

/* `more` is config text that follows the pool's own keys. */
char *frames_config(const char *mode, size_t slots, const char *more);
struct daemon *frames_start(const char *mode, size_t slots, const char *more);
int64_t frames_stat(const struct daemon *daemon, const char *path);
/* Returns request arguments that name the pool. */
json_t *frames_named(void);

/* Describes a library client that has the pool open. */
struct user {
    poold_client *client;
    poold_pool *pool;
};
struct user frames_open(const struct daemon *daemon, const char *name);
/* Acquires a slot that must be idle, and fills it with `fill`. */
poold_slot frames_take(struct user user, int fill);
/* Acquires a slot, releases it, and returns the handle that it had. */
poold_handle frames_cycle(struct user user);

/* Describes a protocol client that has sent `hello` and `open`. */
struct session {
    struct wire *wire;
    json_t *opened;
};
struct session frames_session(const struct daemon *daemon, const char *name);
/* Acquires one slot that must be idle. */
poold_handle session_take(struct session session);
json_t *handle_named(poold_handle handle);
/* Maps the slots and closes their descriptor. The mapping is value_int(opened, "map_size") long. */
unsigned char *session_map(struct session session);

/* Starts a process, and returns once it holds `count` slots, acquired at frames_holder_site().
 * frames_holder_finish() has it verify their bytes, release them and exit. */
struct child *frames_holder(const struct daemon *daemon, const char *name, size_t count);
void frames_holder_finish(struct child *holder);
const char *frames_holder_site(void);

/* Has a protocol client called `name` cause `count` audit events, up to 1,000, no two alike. */
void frames_misuse_variously(const struct daemon *daemon, const char *name, int count);

/* Requires that exactly `count` slots can be had, all distinct, and that the ledger is sound. */
void assert_frames_drain(const struct daemon *daemon, size_t count);
void assert_filled(const poold_slot *slot, int fill);

/* Makes a call, checks its result, and returns its call site as reports spell it. The call must fit
 * on one line. */
#define SITE(call, expected)                                             \
    (testing_check_error(__FILE__, __LINE__, #call, (call), (expected)), \
     site_text(__FILE__, __LINE__))
char *site_text(const char *file, int line);
/* Requires that the actor at the path `actor` has this client and call site. With "" for the path,
 * they are the value's own keys. */
#define assert_actor(value, actor, client, site) \
    actor_check(__FILE__, __LINE__, value, actor, client, site)
void actor_check(const char *file, int line, const json_t *value, const char *actor,
                 const char *client, const char *site);
/* Returns the sum of `count` over an array of events or holders. */
int64_t total_count(const json_t *array);
