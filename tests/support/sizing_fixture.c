#include "tests/support/sizing_fixture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAMP_STEP 256

char *sizing_config(const char *name, const char *mode, const char *more)
{
    return text_of("[pool %s]\nslot_size = %d\nmode = %s\n%s\n", name, (int)BIG, mode, more);
}

struct daemon *sizing_start(const char *mode, const char *more)
{
    return daemon_start("%s", sizing_config("frames", mode, more));
}

struct user sizing_open(const struct daemon *daemon, const char *pool, const char *name)
{
    struct user user = {.client = daemon_connect(daemon, name)};
    assert_ok(poold_open(user.client, pool, &user.pool));
    return user;
}

static struct wire *open_by_protocol(const struct daemon *daemon, const char *pool)
{
    struct wire *wire = wire_connect(daemon->socket);
    wire_call(wire, "hello", value_of("{s:i,s:s}", "version", 1, "name", "gauge"));
    wire_call(wire, "open", value_of("{s:s}", "pool", pool));
    return wire;
}

int sizing_descriptor(const struct daemon *daemon, const char *pool)
{
    return open_by_protocol(daemon, pool)->fds[0];
}

int64_t sizing_allocated_bytes(int fd)
{
    struct stat status;
    require(fstat(fd, &status) == 0);
    return (int64_t)status.st_blocks * 512;
}

int64_t sizing_kernel_bytes(const struct daemon *daemon, const char *pool)
{
    struct wire *wire = open_by_protocol(daemon, pool);
    int fd = wire_take_fd(wire);
    int64_t bytes = sizing_allocated_bytes(fd);
    close(fd);
    wire_call(wire, "close", value_of("{s:s}", "pool", pool));
    wire_close(wire);
    return bytes;
}

bool sizing_pool_exists(const struct daemon *daemon, const char *pool)
{
    json_t *pools = value_array(report(daemon, "stats", NULL), "pools");
    return json_array_size(value_select(pools, "name", pool)) > 0;
}

char *sizing_setting(poold_client *client, const char *pool, const char *key)
{
    char value[64];
    assert_ok(poold_get(client, pool, key, value, sizeof value));
    return text_of("%s", value);
}

void sizing_stamp(const poold_slot *slot)
{
    for (size_t at = 0; at + sizeof(uint64_t) <= slot->size; at += STAMP_STEP) {
        uint64_t word = slot->handle + at;
        memcpy((char *)slot->data + at, &word, sizeof word);
    }
}

void assert_stamped(const poold_slot *slots, size_t count)
{
    for (const poold_slot *slot = slots; slot < slots + count; slot++) {
        for (size_t at = 0; at + sizeof(uint64_t) <= slot->size; at += STAMP_STEP) {
            uint64_t word;
            memcpy(&word, (char *)slot->data + at, sizeof word);
            if (word != slot->handle + at)
                FAIL("a held slot was %s at byte %zu", word ? "overwritten" : "zeroed", at);
        }
    }
}

poold_slot *sizing_take(struct user user, size_t count)
{
    poold_slot *slots = testing_defer(free, calloc(count, sizeof *slots));
    require(slots);
    for (size_t i = 0; i < count; i++) {
        assert_ok(poold_acquire(user.pool, &slots[i], 0));
        sizing_stamp(&slots[i]);
    }
    return slots;
}

void sizing_release(struct user user, const poold_slot *slots, size_t count)
{
    assert_stamped(slots, count);
    assert_ok(poold_release_many(user.client, slots, count));
}

void sizing_burst(struct user user, size_t count)
{
    sizing_release(user, sizing_take(user, count), count);
}

struct waiting {
    const struct daemon *daemon;
    const char *pool;
    int expected;
};

static void wait_for_a_slot(struct child *parent, void *context)
{
    (void)parent;
    const struct waiting *waiting = context;
    struct user user = sizing_open(waiting->daemon, waiting->pool, "waiter");
    poold_slot slot;
    assert_error(poold_acquire(user.pool, &slot, -1), waiting->expected);
    if (!waiting->expected) {
        sizing_stamp(&slot);
        sizing_release(user, &slot, 1);
    }
    poold_disconnect(user.client);
}

struct child *sizing_waiter(const struct daemon *daemon, const char *pool, int expected)
{
    int64_t before = report_stat(daemon, pool, "waiters");
    struct child *child = child_start(wait_for_a_slot, &(struct waiting){daemon, pool, expected});
    AWAIT(report_stat(daemon, pool, "waiters") > before);
    return child;
}

void sizing_finish(struct daemon *daemon, struct user user)
{
    poold_disconnect(user.client);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}
