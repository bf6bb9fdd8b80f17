/* Times iceoryx through its C API: a publisher loans a chunk and releases it unsent, or publishes
 * it to the other worker's subscriber.
 *
 * A machine can run only one RouDi, which is iceoryx's daemon. One that is running is used and left
 * alone. Otherwise this program runs its own for the length of the sample. */
#include <err.h>
#include <fcntl.h>
#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/peers/handoff_loops.h"
#include "tests/bench/peers/totals.h"

#define ROUDI_LOCK "/tmp/iox-unique-roudi.lock"
#define LOANS 8 /* that one publisher may hold */
#define PUBLISHERS 32
#define NOTE "Debian's build has assertions on"

static iox_pub_storage_t storage[PUBLISHERS];
static iox_pub_t publishers[PUBLISHERS];
static iox_sub_storage_t subscriber_storage;
static iox_sub_t subscriber;
static uint32_t chunk_size;
static pid_t roudi;
static FILE *roudi_output;

LOOP_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    int result = iox_pub_loan_chunk(publishers[index / LOANS], &slot->data, chunk_size);
    if (result != AllocationResult_SUCCESS)
        errx(1, "cannot loan a chunk: iox_AllocationResult %d", result);
}

LOOP_INLINE void peer_release(poold_slot *slot, size_t index)
{
    iox_pub_release_chunk(publishers[index / LOANS], slot->data);
}

static void run(const struct job *job)
{
    loop_run(job);
}

/* It waits inside the call while the queue is full. */
LOOP_INLINE bool peer_send(poold_slot *slot)
{
    iox_pub_publish_chunk(publishers[0], slot->data);
    return true;
}

LOOP_INLINE bool peer_receive(poold_slot *slot)
{
    const void *chunk = NULL;
    int result = iox_sub_take_chunk(subscriber, &chunk);
    if (result != ChunkReceiveResult_SUCCESS && result != ChunkReceiveResult_NO_CHUNK_AVAILABLE)
        errx(1, "cannot take a chunk: iox_ChunkReceiveResult %d", result);
    slot->data = (void *)chunk;
    return result == ChunkReceiveResult_SUCCESS;
}

LOOP_INLINE void peer_release_received(poold_slot *slot)
{
    iox_sub_release_chunk(subscriber, slot->data);
}

static void hand_off(const struct handoff_job *job)
{
    handoff_run(job);
}

static bool roudi_is_running(void)
{
    int fd = open(ROUDI_LOCK, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return access(ROUDI_LOCK, F_OK) == 0;
    bool locked = flock(fd, LOCK_SH | LOCK_NB) < 0;
    close(fd);
    return locked;
}

static void roudi_write_config(const struct params *params, const char *path)
{
    FILE *file = fopen(path, "we");
    if (!file)
        err(1, "cannot create %s", path);
    fprintf(file, "[general]\nversion = 1\n[[segment]]\n[[segment.mempool]]\n");
    fprintf(file, "size = %ld\ncount = %ld\n", params->size, params->slots);
    if (ferror(file) || fclose(file) != 0)
        err(1, "cannot write %s", path);
}

static void roudi_start(const struct params *params)
{
    char config[PATH_MAX];
    snprintf(config, sizeof(config), "%s/roudi.toml", params->folder);
    roudi_write_config(params, config);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        err(1, "cannot make a pipe");
    const char *argv[] = {"iox-roudi", "--config-file", config, "--log-level", "warning", NULL};
    roudi = process_spawn(params_server_cpu(params), argv, ends[1]);
    close(ends[1]);
    roudi_output = fdopen(ends[0], "r");

    char line[256];
    while (roudi_output && fgets(line, sizeof(line), roudi_output)) {
        if (strstr(line, "RouDi is ready"))
            return;
    }
    errx(1, "iox-roudi ended before it was ready");
}

static const char *set_up(const struct params *params)
{
    if (params->hold > (long)PUBLISHERS * LOANS)
        errx(2, "cannot hold more than %d chunks", PUBLISHERS * LOANS);
    if (roudi_is_running())
        return NOTE "; used the RouDi that was running, with its pools";
    roudi_start(params);
    return NOTE;
}

static void attach(const struct params *params)
{
    char name[64];
    snprintf(name, sizeof(name), "poold-bench-%d", getpid());
    iox_set_loglevel(Iceoryx_LogLevel_Warn);
    iox_runtime_init(name);

    iox_pub_options_t options;
    iox_pub_options_init(&options);
    for (long i = 0; i * LOANS < params->hold; i++) {
        char event[32];
        snprintf(event, sizeof(event), "%ld", i);
        publishers[i] = iox_pub_init(&storage[i], "poold-bench", name, event, &options);
    }
    chunk_size = params->size;
}

static void await_subscriber(void)
{
    int64_t deadline = clock_ns() + BARRIER_LIMIT_MS * NS_PER_MS;
    while (!iox_pub_has_subscribers(publishers[0])) {
        if (clock_ns() > deadline)
            errx(1, "the other worker did not subscribe");
        clock_sleep_ms(1);
    }
}

/* Replaces the worker's publisher with one that loses nothing, under a name that both know. */
static void link_workers(const struct params *params, int worker)
{
    static const char *const events[] = {"there", "back"};
    char instance[32];
    snprintf(instance, sizeof(instance), "%d", getppid());
    if (params->sleep)
        errx(2, "this subscriber only polls");

    iox_pub_options_t sending;
    iox_pub_options_init(&sending);
    sending.subscriberTooSlowPolicy = ConsumerTooSlowPolicy_WAIT_FOR_CONSUMER;
    iox_pub_deinit(publishers[0]);
    publishers[0] = iox_pub_init(&storage[0], "poold-bench", instance, events[worker], &sending);

    iox_sub_options_t receiving;
    iox_sub_options_init(&receiving);
    receiving.queueCapacity = params->depth;
    receiving.queueFullPolicy = QueueFullPolicy_BLOCK_PRODUCER;
    subscriber =
        iox_sub_init(&subscriber_storage, "poold-bench", instance, events[1 - worker], &receiving);
    await_subscriber();
}

static void detach(void)
{
    if (subscriber)
        iox_sub_deinit(subscriber);
    for (size_t i = 0; i < PUBLISHERS && publishers[i]; i++)
        iox_pub_deinit(publishers[i]);
}

static void tear_down(void)
{
    if (roudi) {
        process_stop(roudi, "iox-roudi");
        fclose(roudi_output);
    }
}

int main(int argc, char **argv)
{
    static const struct peer peer = {.set_up = set_up,
                                     .attach = attach,
                                     .run = run,
                                     .link = link_workers,
                                     .hand_off = hand_off,
                                     .detach = detach,
                                     .tear_down = tear_down};
    return peer_main(&peer, argc, argv);
}
