#include "tests/support/frames_fixture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

char *frames_config(const char *mode, size_t slots, const char *more)
{
    return text_of("[pool frames]\nslot_size = %d\nslots = %zu\nmode = %s\n%s\n", FRAME_SIZE, slots,
                   mode, more);
}

struct daemon *frames_start(const char *mode, size_t slots, const char *more)
{
    return daemon_start("%s", frames_config(mode, slots, more));
}

int64_t frames_stat(const struct daemon *daemon, const char *path)
{
    return report_stat(daemon, "frames", path);
}

json_t *frames_named(void)
{
    return value_of("{s:s}", "pool", "frames");
}

struct user frames_open(const struct daemon *daemon, const char *name)
{
    struct user user = {.client = daemon_connect(daemon, name)};
    assert_ok(poold_open(user.client, "frames", &user.pool));
    return user;
}

poold_slot frames_take(struct user user, int fill)
{
    poold_slot slot;
    assert_ok(poold_acquire(user.pool, &slot, 0));
    memset(slot.data, fill, slot.size);
    return slot;
}

poold_handle frames_cycle(struct user user)
{
    poold_handle handle = frames_take(user, 'c').handle;
    assert_ok(poold_release(user.client, handle));
    return handle;
}

struct session frames_session(const struct daemon *daemon, const char *name)
{
    struct wire *wire = wire_connect(daemon->socket);
    wire_call(wire, "hello", value_of("{s:i,s:s}", "version", 1, "name", name));
    return (struct session){wire, wire_call(wire, "open", frames_named())};
}

poold_handle session_take(struct session session)
{
    json_t *granted = wire_call(session.wire, "acquire", frames_named());
    return (poold_handle)value_int(granted, "slots.0.handle");
}

json_t *handle_named(poold_handle handle)
{
    return value_of("{s:o}", "handle", wire_handle(handle));
}

unsigned char *session_map(struct session session)
{
    int fd = wire_take_fd(session.wire);
    size_t size = (size_t)value_int(session.opened, "map_size");
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(base != MAP_FAILED);
    close(fd);
    return base;
}

struct holding {
    const struct daemon *daemon;
    const char *name;
    size_t count;
};

static poold_site holder_site = {"somewhere/holder.c", "hold", 77, 0};

const char *frames_holder_site(void)
{
    return "holder.c:77";
}

static void hold(struct child *parent, void *context)
{
    const struct holding *holding = context;
    struct user user = frames_open(holding->daemon, holding->name);
    poold_slot *slots = calloc(holding->count, sizeof *slots);
    require(slots);
    assert_ok(poold_acquire_many_at(user.pool, slots, holding->count, 0, &holder_site));
    int fill = getpid() % 251;
    for (size_t i = 0; i < holding->count; i++)
        memset(slots[i].data, fill, slots[i].size);
    child_post(parent, 0);

    child_take(parent);
    for (size_t i = 0; i < holding->count; i++)
        assert_filled(&slots[i], fill);
    assert_ok(poold_release_many(user.client, slots, holding->count));
    poold_disconnect(user.client);
    free(slots);
}

struct child *frames_holder(const struct daemon *daemon, const char *name, size_t count)
{
    struct child *holder = child_start(hold, &(struct holding){daemon, name, count});
    child_take(holder);
    return holder;
}

void frames_holder_finish(struct child *holder)
{
    child_post(holder, 0);
    child_join(holder);
}

void frames_misuse_variously(const struct daemon *daemon, const char *name, int count)
{
    struct session session = frames_session(daemon, name);
    poold_handle handle = session_take(session);
    wire_call(session.wire, "release", handle_named(handle));
    json_t *site = value_of("{s:s,s:s}", "file", "various.c", "function", "misuse");
    json_t *notification =
        value_of("[i,s,[{s:o,s:O}]]", 2, "release", "handle", wire_handle(handle), "site", site);
    for (int line = 1; line <= count; line++) {
        json_object_set_new(site, "line", json_integer(line));
        wire_send(session.wire, notification);
    }
    wire_call(session.wire, "goodbye", NULL);
    wire_close(session.wire);
}

static int by_address(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const poold_slot *)left)->data;
    uintptr_t b = (uintptr_t)((const poold_slot *)right)->data;
    return (a > b) - (a < b);
}

void assert_frames_drain(const struct daemon *daemon, size_t count)
{
    struct user user = frames_open(daemon, "drain");
    poold_slot *slots = testing_defer(free, calloc(count + 1, sizeof *slots));
    require(slots);
    for (size_t i = 0; i < count; i++)
        assert_ok(poold_try_acquire(user.pool, &slots[i]));
    assert_error(poold_acquire(user.pool, &slots[count], 0), POOLD_E_EXHAUSTED);

    qsort(slots, count, sizeof *slots, by_address);
    for (size_t i = 1; i < count; i++)
        require((uintptr_t)slots[i - 1].data + slots[i - 1].size <= (uintptr_t)slots[i].data);
    assert_ok(poold_release_many(user.client, slots, count));
    poold_disconnect(user.client);
    assert_ledgers_sound(daemon);
}

void assert_filled(const poold_slot *slot, int fill)
{
    const unsigned char *bytes = slot->data;
    for (size_t i = 0; i < slot->size; i++)
        if (bytes[i] != (unsigned char)fill)
            FAIL("byte %zu of a slot is %d, not %d", i, bytes[i], fill);
}

char *site_text(const char *file, int line)
{
    return text_of("%s:%d", basename(file), line);
}

void actor_check(const char *file, int line, const json_t *value, const char *actor,
                 const char *client, const char *site)
{
    const char *dot = *actor ? "." : "";
    value_check(file, line, value, text_of("%s%sclient", actor, dot), json_string(client));
    value_check(file, line, value, text_of("%s%ssite", actor, dot), json_string(site));
}

int64_t total_count(const json_t *array)
{
    int64_t total = 0;
    for (size_t i = 0; i < value_length(array, ""); i++)
        total += value_int(json_array_get(array, i), "count");
    return total;
}
