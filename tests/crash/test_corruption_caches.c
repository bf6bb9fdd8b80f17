/* Single words of a thread cache and a circuit are overwritten while they are in use. Their own
 * threads may then get errors, but only slots of that pool. The daemon must go on, and the queue
 * must still carry another pool's slots. SCRIBBLE_SEED chooses other words and values. */
#include <stdlib.h>
#include <string.h>

#include "proto/ledger/cache.h"
#include "proto/ledger/circuit.h"
#include "tests/support/cache_helpers.h"
#include "tests/support/circuit_helpers.h"
#include "tests/support/pool_helpers.h"
#include "tests/support/procfs.h"
#include <poolclient_inline.h>

#define SLOTS 16
#define BATCH 4

static struct {
    struct user user;
    poold_channel *sender, *receiver;
    size_t count;
    poold_slot held[2 * BATCH];
} victim;

static void touch(const poold_slot *slot)
{
    const struct poold_fast_ *fast = (const void *)victim.user.pool;
    assert_in_range((uintptr_t)slot->data, (uintptr_t)fast->data,
                    (uintptr_t)fast->data + (SLOTS - 1) * fast->stride);
    assert_in_range(slot->size, 0, FRAME_SIZE);
    assert_true(*(volatile const char *)slot->data == 0);
}

static void acquire(size_t count)
{
    for (; count && poold_try_acquire(victim.user.pool, &victim.held[victim.count]) == 0; count--)
        touch(&victim.held[victim.count++]);
}

static void receive(size_t count)
{
    for (; count && poold_recv(victim.receiver, &victim.held[victim.count], 0) == 0; count--)
        touch(&victim.held[victim.count++]);
}

static void send_held(void)
{
    poold_send_many(victim.sender, victim.held, victim.count, 0, NULL);
    victim.count = 0;
}

static void release_held(void)
{
    poold_release_many(victim.user.client, victim.held, victim.count);
    victim.count = 0;
}

static void go_round(void)
{
    acquire(BATCH);
    send_held();
    receive(BATCH);
    release_held();
}

/* Lists the words that are in use. */
struct targets {
    size_t count;
    uint64_t *words[256];
};

static void add(struct targets *targets, void *start, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        targets->words[targets->count++] = (uint64_t *)start + i;
}

static struct cache *first_cache(void)
{
    const struct poold_fast_ *fast = (const void *)victim.user.pool;
    struct mapping ledger = procfs_find_mapping("poold-ledger:hot");
    assert_ptr_equal(ledger.start, fast->header);
    size_t size = CACHES * sizeof(struct cache) + CIRCUITS * sizeof(struct circuit);
    return (void *)(ledger.start + ledger.size - (size + 4095) / 4096 * 4096);
}

static void fill_cache(struct targets *targets)
{
    struct cache *cache = first_cache();
    acquire(1);
    release_held();
    cache_fill(victim.user, BATCH);
    acquire(2);
    assert_ptr_equal(&cache->gate, cache_gate(victim.user));
    add(targets, &cache->gate, sizeof cache->gate);
    add(targets, cache->acquired, BATCH * sizeof *cache->acquired);
    add(targets, cache->acquired_before, BATCH * sizeof *cache->acquired_before);
    add(targets, cache->released, BATCH * sizeof *cache->released);
    add(targets, cache->verdicts, BATCH * sizeof *cache->verdicts);
}

static void fill_circuit(struct targets *targets)
{
    struct circuit *circuit = (void *)(first_cache() + CACHES);
    const _Atomic uint64_t *name = circuit_word("line");
    for (int64_t deadline = now_ms() + AWAIT_MS; !*name || !cache_count(victim.user); go_round())
        assert_true(now_ms() < deadline);
    acquire(BATCH - 1);
    send_held();
    receive(1);
    struct circuit_way *way = &circuit->ways[WAY_OUT];
    add(targets, circuit, offsetof(struct circuit, moves) + sizeof(uint64_t));
    add(targets, &way->sender_verdict, 6 * sizeof(uint64_t));
    for (int weight = 0; weight < 4; weight++) {
        add(targets, &way->sender_word, sizeof(uint64_t));
        add(targets, &way->receiver_word, sizeof(uint64_t));
    }
    size_t sent = sender_sent(way->sender_word);
    for (size_t number = sent - BATCH; number != sent + 1; number++)
        add(targets, &way->entries[number % CIRCUIT_ENTRIES], sizeof *way->entries);
}

static void scribble(const struct targets *targets)
{
    uint64_t *word = targets->words[(size_t)random() % targets->count];
    uint64_t noise = (uint64_t)random() << 42 ^ (uint64_t)random() << 21 ^ (uint64_t)random();
    const uint64_t values[] = {0,
                               UINT64_MAX,
                               noise,
                               *word ^ UINT64_C(1) << noise % 64,
                               *word + noise % 64,
                               *targets->words[noise % targets->count]};
    *word = values[(size_t)random() % COUNT_OF(values)];
}

static void assert_queue_works(struct user user)
{
    poold_slot slot;
    for (int fill = 0; fill < 3; fill++) {
        slot = frames_take(user, fill);
        assert_ok(poold_send_slot(victim.sender, &slot, 0));
    }
    for (int fill = 0; fill < 3; fill++) {
        assert_ok(poold_recv(victim.receiver, &slot, 0));
        assert_filled(&slot, fill);
        assert_ok(poold_release(user.client, slot.handle));
    }
}

static void damage_once(const struct daemon *daemon, bool is_circuit)
{
    struct targets targets = {0};
    struct user sound = frames_open(daemon, "victim");
    poold_pool_definition hot = {.size = sizeof hot, .slot_size = FRAME_SIZE, .slots = SLOTS};
    poold_channel_options how = {.size = sizeof how, .depth = SLOTS, .ephemeral = 1};
    victim.user.client = sound.client;
    assert_ok(poold_open_or_create(sound.client, "hot", &hot, &victim.user.pool));
    assert_ok(poold_channel_open_with(sound.client, "line", POOLD_RECV, &how, &victim.receiver));
    assert_ok(poold_channel_open_with(sound.client, "line", POOLD_SEND, &how, &victim.sender));
    (is_circuit ? fill_circuit : fill_cache)(&targets);
    for (long count = 1 + random() % 3; count; count--)
        scribble(&targets);
    if (random() % 2) /* or else the victim is the first to read it */
        report(daemon, "channels", NULL), report(daemon, "check", NULL);
    release_held();
    for (int round = 0; round < 3; round++)
        go_round();
    report(daemon, "purge", value_of("{s:s}", "channel", "line"));
    assert_queue_works(sound);
    poold_disconnect(sound.client);
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);
    report(daemon, "destroy", value_of("{s:s,s:b}", "pool", "hot", "force", true));
    assert_bool_at(report(daemon, "check", NULL), "ok", true);
}

static void the_damage_stays_in_its_pool(void **what)
{
    const char *seed = getenv("SCRIBBLE_SEED");
    srandom(seed ? (unsigned)strtoul(seed, NULL, 10) : 1);
    struct daemon *daemon = frames_start("direct", 4, "");
    for (int left = getenv("POOLD_TORTURE") ? 5000 : 100; left; left--) {
        void *mark = testing_mark();
        damage_once(daemon, strcmp(*what, "a circuit") == 0);
        testing_rewind(mark);
    }
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(the_damage_stays_in_its_pool, "a cache"),
        TEST_WITH(the_damage_stays_in_its_pool, "a circuit"),
    };
    return RUN_TESTS(tests, argc, argv);
}
