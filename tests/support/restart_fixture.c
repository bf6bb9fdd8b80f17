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
    return text_of("[pool frames]\nslot_size = 256\nslots = %d\nmode = %s\n%s\n", SCENE_SLOTS, mode,
                   rest);
}

void tenant_leave(struct tenant *tenant)
{
    poold_disconnect(tenant->client);
    tenant->client = NULL;
}

static void destroy_tenant(void *tenant)
{
    tenant_leave(tenant);
    free(tenant);
}

struct tenant *tenant_enter(const struct daemon *daemon, const char *name, size_t count)
{
    struct tenant *tenant = calloc(1, sizeof *tenant);
    require(tenant);
    testing_defer(destroy_tenant, tenant);
    tenant->client = daemon_connect(daemon, name);
    assert_ok(poold_open(tenant->client, "frames", &tenant->frames));
    for (poold_slot *slot = tenant->slots; slot < tenant->slots + count; slot++) {
        assert_ok(poold_acquire(tenant->frames, slot, AWAIT_MS));
        snprintf(slot->data, slot->size, "%s", name);
    }
    return tenant;
}

poold_channel *tenant_channel(const struct tenant *tenant, const char *name, int role)
{
    poold_channel *channel = NULL;
    assert_ok(poold_channel_open(tenant->client, name, role, &channel));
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

/* So that its client is not disconnected under it. */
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

struct ambush *ambush_reply(struct daemon *daemon)
{
    static struct trail trail = {.target = {.kind = SITE_CALL, .place = SYS_sendto}};
    child_pause(daemon->program->child);
    return ambush_lay(daemon, &trail, NULL);
}

void ambush_come_back(struct daemon *daemon, struct ambush *ambush)
{
    child_resume(daemon->program->child);
    ambush_finish(ambush);
}
