#include "tests/support/restart_fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/wire/limits.h"
#include "tests/support/procfs.h"
#include "tests/support/scratch.h"

char *restart_config(const char *mode, const char *rest)
{
    return text_of("[pool frames]\nslot_size = 256\nslots = %d\nmode = %s\n%s\n", RESTART_SLOTS,
                   mode, rest);
}

void holder_disconnect(struct holder *holder)
{
    poold_disconnect(holder->client);
    holder->client = NULL;
}

static void destroy_holder(void *holder)
{
    holder_disconnect(holder);
    free(holder);
}

struct holder *holder_connect(const struct daemon *daemon, const char *name, size_t count)
{
    struct holder *holder = calloc(1, sizeof *holder);
    require(holder);
    testing_defer(destroy_holder, holder);
    holder->client = daemon_connect(daemon, name);
    assert_ok(poold_open(holder->client, "frames", &holder->frames));
    for (poold_slot *slot = holder->slots; slot < holder->slots + count; slot++) {
        assert_ok(poold_acquire(holder->frames, slot, AWAIT_MS));
        snprintf(slot->data, slot->size, "%s", name);
    }
    return holder;
}

poold_channel *holder_channel(const struct holder *holder, const char *name, int role)
{
    poold_channel *channel = NULL;
    assert_ok(poold_channel_open(holder->client, name, role, &channel));
    return channel;
}

static void *run_blocked(void *object)
{
    struct blocked *blocked = object;
    blocked->thread_id = gettid();
    blocked->error = blocked->call(blocked->object, &blocked->slot);
    blocked->has_returned = true;
    return NULL;
}

/* Joins the thread, so that its client is not disconnected in the middle of the call. */
static void destroy_blocked(void *object)
{
    struct blocked *blocked = object;
    pthread_join(blocked->thread, NULL);
    free(blocked);
}

static struct blocked *block(int (*call)(void *, poold_slot *), void *object)
{
    struct blocked *blocked = calloc(1, sizeof *blocked);
    require(blocked);
    blocked->call = call;
    blocked->object = object;
    require(pthread_create(&blocked->thread, NULL, run_blocked, blocked) == 0);
    testing_defer(destroy_blocked, blocked);
    AWAIT(blocked->thread_id && procfs_state(blocked->thread_id) == 'S');
    return blocked;
}

static int acquire(void *pool, poold_slot *slot)
{
    return poold_acquire(pool, slot, AWAIT_MS);
}

static int receive(void *channel, poold_slot *slot)
{
    return poold_recv(channel, slot, AWAIT_MS);
}

struct blocked *blocked_acquire(poold_pool *pool)
{
    return block(acquire, pool);
}

struct blocked *blocked_receive(poold_channel *channel)
{
    return block(receive, channel);
}

int blocked_finish(struct blocked *blocked)
{
    AWAIT(blocked->has_returned);
    return blocked->error;
}

static void install(const struct daemon *daemon, const char *bytes, size_t size)
{
    const char *draft = text_of("%s.new", daemon->binary);
    FILE *file = fopen(draft, "we");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    require(chmod(draft, 0755) == 0 && rename(draft, daemon->binary) == 0);
}

void daemon_install_script(const struct daemon *daemon, const char *script)
{
    install(daemon, script, strlen(script));
}

void daemon_install(const struct daemon *daemon, const char *version)
{
    struct stat status;
    require(stat(build_path("poold"), &status) == 0 && strlen(version) == strlen(POOLD_VERSION));
    char *bytes = scratch_read(build_path("poold")), *end = bytes + status.st_size;
    for (char *at = bytes;
         (at = memmem(at, (size_t)(end - at), POOLD_VERSION, sizeof POOLD_VERSION)); at++)
        memcpy(at, version, sizeof POOLD_VERSION);
    install(daemon, bytes, (size_t)status.st_size);
}

struct daemon *daemon_start_installed(const char *config)
{
    struct daemon *daemon = daemon_new(config);
    daemon->is_supervised = true;
    daemon->binary = text_of("%s/poold", daemon->folder);
    daemon_install(daemon, POOLD_VERSION);
    daemon_launch(daemon, NULL, NULL);
    return daemon;
}

struct daemon *restart_start(const char *mode)
{
    return daemon_start_supervised("%s", restart_config(mode, ""));
}

void restart_finish(struct daemon *daemon, int in_use)
{
    AWAIT(report_stat(daemon, "frames", "in_use") == in_use);
    assert_int_equal(report_count(daemon, "double_release") + report_count(daemon, "stale_release"),
                     0);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

struct crash_injector *crash_before_reply(struct daemon *daemon)
{
    static struct crash_path path = {.target = {.kind = POINT_SYSCALL, .location = SYS_sendto}};
    child_pause(daemon->program->child);
    return crash_injector_start(daemon, &path, NULL);
}

void recover_from_crash(struct daemon *daemon, struct crash_injector *injector)
{
    child_resume(daemon->program->child);
    crash_injector_finish(injector);
}
