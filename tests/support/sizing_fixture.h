/* The fixture for tests of a pool's size has "frames" with slots of whole pages, batches of slots
 * whose bytes can be verified, and the kernel's own count of a pool's memory. */
#pragma once

#include "tests/support/frames_fixture.h"

#define BIG ((int64_t)65536)

/* Returns a pool's config section, with slots of BIG bytes. `more` is text that follows its
 * keys. */
char *sizing_config(const char *name, const char *mode, const char *more);
struct daemon *sizing_start(const char *mode, const char *more);
struct user sizing_open(const struct daemon *daemon, const char *pool, const char *name);
/* Returns a descriptor of the pool's slots, which counts as a user of the pool until the test
 * ends. */
int sizing_descriptor(const struct daemon *daemon, const char *pool);
int64_t sizing_allocated_bytes(int fd);
/* Returns the bytes that the kernel has allocated to the pool, and leaves no user behind. */
int64_t sizing_kernel_bytes(const struct daemon *daemon, const char *pool);
bool sizing_pool_exists(const struct daemon *daemon, const char *pool);
/* Returns a setting's value. A NULL `pool` means [daemon]. */
char *sizing_setting(poold_client *client, const char *pool, const char *key);

/* These fill a slot with a pattern that depends on its handle, and require that pattern. */
void sizing_stamp(const poold_slot *slot);
void assert_stamped(const poold_slot *slots, size_t count);
/* Acquires stamped slots one by one, with a timeout of 0. The array lasts until the test ends. */
poold_slot *sizing_take(struct user user, size_t count);
/* Verifies the stamps, and releases the slots. */
void sizing_release(struct user user, const poold_slot *slots, size_t count);
void sizing_burst(struct user user, size_t count);

/* Requires that `stats` and the kernel agree on this many slots of BIG bytes. */
#define assert_size(daemon, pool, slots)                                   \
    do {                                                                   \
        json_t *stats_ = report_pool(daemon, pool);                        \
        assert_int_at(stats_, "slots", slots);                             \
        assert_int_at(stats_, "committed_bytes", BIG *(slots));            \
        assert_int_equal(sizing_kernel_bytes(daemon, pool), BIG *(slots)); \
    } while (0)

/* Starts a process, and returns once it is waiting for one slot. The process requires `expected` as
 * the result, releases what it got, and exits. */
struct child *sizing_waiter(const struct daemon *daemon, const char *pool, int expected);
/* Disconnects, checks the ledgers and stops the daemon. */
void sizing_finish(struct daemon *daemon, struct user user);
