/* Single words of a thread cache, its batch or a circuit are overwritten while they are in use.
 * Their own threads may then get errors, but only slots of that pool. The daemon must go on, and
 * the queues must still carry another pool's slots. SCRIBBLE_SEED chooses other words and values.
 */
#include <stdlib.h>
#include <string.h>

#include "proto/channel/circuit_delivery.h"
#include "proto/ledger/cache.h"
#include "tests/support/cache_helpers.h"
#include "tests/support/circuit_helpers.h"
#include "tests/support/stage.h"
#include <poolclient_inline.h>

#define SLOTS 16
#define RESERVE 40
#define BATCH 4

/* The victim sends on "line". It also receives there, unless it has a peer who answers on "back".
 */
static struct party {
    struct user user;
    poold_pool *sound;
    poold_channel *sender, *receiver;
    size_t count;
    poold_slot held[2 * BATCH];
} victim, peer;

static void keep(struct party *party)
{
    const struct poold_fast_ *fast = (const void *)party->user.pool;
    const poold_slot *slot = &party->held[party->count++];
    assert_in_range((uintptr_t)slot->data, (uintptr_t)fast->data,
                    (uintptr_t)fast->data + (SLOTS - 1) * fast->stride);
    assert_in_range(slot->size, 0, FRAME_SIZE);
    assert_true(*(volatile const char *)slot->data == 0);
}

static void acquire(struct party *party, size_t count)
{
    for (; count && poold_try_acquire(party->user.pool, &party->held[party->count]) == 0; count--)
        keep(party);
}

static void acquire_batch(void)
{
    if (poold_acquire_many(victim.user.pool, victim.held, BATCH, 0) == 0)
        while (victim.count < BATCH)
            keep(&victim);
}

static void receive(struct party *party, size_t count)
{
    for (; count && poold_recv(party->receiver, &party->held[party->count], 0) == 0; count--)
        keep(party);
}

static void send_held(struct party *party)
{
    poold_send_many(party->sender, party->held, party->count, 0, NULL);
    party->count = 0;
}

static void release_held(struct party *party)
{
    poold_release_many(party->user.client, party->held, party->count);
    party->count = 0;
}

static void cycle_batch(void)
{
    acquire_batch();
    release_held(&victim);
}

static void go_round(void)
{
    acquire(&victim, BATCH);
    send_held(&victim);
    receive(&victim, BATCH);
    release_held(&victim);
}

static void pass_on(struct party *party, size_t count)
{
    for (; count; count--) {
        receive(party, 1);
        release_held(party);
        acquire(party, 1);
        send_held(party);
    }
}

static void go_both_ways(void)
{
    pass_on(&victim, BATCH);
    pass_on(&peer, BATCH);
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

static struct ledger hot_ledger(void)
{
    const struct poold_fast_ *fast = (const void *)victim.user.pool;
    struct ledger ledger;
    ledger_attach(&ledger, &(struct geometry){.reserve = RESERVE}, (void *)fast->header, NULL);
    ledger_attach_caches(&ledger);
    return ledger;
}

static void add_cache(struct targets *targets)
{
    struct cache *cache = hot_ledger().caches;
    assert_ptr_equal(&cache->gate, cache_gate(victim.user));
    add(targets, &cache->gate, sizeof cache->gate);
    add(targets, cache->acquired, BATCH * sizeof *cache->acquired);
    add(targets, cache->acquired_before, BATCH * sizeof *cache->acquired_before);
    add(targets, cache->released, BATCH * sizeof *cache->released);
    add(targets, cache->verdicts, BATCH * sizeof *cache->verdicts);
}

static void fill_cache(struct targets *targets)
{
    acquire(&victim, 1);
    release_held(&victim);
    cache_fill(victim.user, BATCH);
    acquire(&victim, 2);
    add_cache(targets);
}

static void fill_batch(struct targets *targets)
{
    struct cache *cache = hot_ledger().caches;
    cycle_batch();
    cache_fill_batch(victim.user, victim.held, BATCH);
    cycle_batch();
    if (random() % 2)
        acquire_batch();
    add_cache(targets);
    for (int weight = 0; weight < 6; weight++) {
        add(targets, &cache->batch_acquired, 3 * sizeof(uint64_t));
        add(targets, cache->is_in_batch, sizeof(uint64_t));
    }
}

static struct circuit *named_circuit(void)
{
    return &hot_ledger().circuits[circuit_name_number(*circuit_word("line"))];
}

static void add_circuit(struct targets *targets, unsigned ways)
{
    struct circuit *circuit = named_circuit();
    add(targets, circuit, offsetof(struct circuit, moves) + sizeof(uint64_t));
    for (struct circuit_way *way = circuit->ways; way < circuit->ways + ways; way++) {
        add(targets, &way->sender_verdict, 6 * sizeof(uint64_t));
        for (int weight = 0; weight < 4; weight++) {
            add(targets, &way->sender_word, sizeof(uint64_t));
            add(targets, &way->receiver_word, sizeof(uint64_t));
        }
        size_t sent = sender_sent(way->sender_word);
        for (size_t number = sent - BATCH; number != sent + 1; number++)
            add(targets, &way->entries[number % CIRCUIT_ENTRIES], sizeof *way->entries);
    }
}

static void fill_circuit(struct targets *targets)
{
    const _Atomic uint64_t *name = circuit_word("line");
    for (int64_t deadline = now_ms() + AWAIT_MS; !*name || !cache_count(victim.user); go_round())
        assert_true(now_ms() < deadline);
    acquire(&victim, BATCH - 1);
    send_held(&victim);
    receive(&victim, 1);
    add_circuit(targets, 1);
}

/* Leaves a slot queued each way, one with the peer, and one idle. */
static void fill_both_ways(struct targets *targets)
{
    const _Atomic uint64_t *line = circuit_word("line"), *back = circuit_word("back");
    for (int64_t deadline = now_ms() + AWAIT_MS; !*line || !*back || !circuit_goes_both_ways();
         go_both_ways())
        assert_true(now_ms() < deadline);
    pass_on(&victim, 2);
    receive(&victim, 1);
    release_held(&victim);
    receive(&peer, 1);
    add_circuit(targets, WAYS);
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

static void assert_queue_works(const struct daemon *daemon, const char *name,
                               const struct party *from, const struct party *to)
{
    poold_slot slot;
    report(daemon, "purge", value_of("{s:s}", "channel", name));
    for (int fill = 0; fill < 3; fill++) {
        slot = frames_take((struct user){from->user.client, from->sound}, fill);
        assert_ok(poold_send_slot(from->sender, &slot, 0));
    }
    for (int fill = 0; fill < 3; fill++) {
        assert_ok(poold_recv(to->receiver, &slot, 0));
        assert_filled(&slot, fill);
        assert_ok(poold_release(to->user.client, slot.handle));
    }
}

static struct party party_open(const struct daemon *daemon, const char *in, const char *out)
{
    struct user sound = frames_open(daemon, "victim");
    struct party party = {{.client = sound.client}, .sound = sound.pool};
    poold_pool_definition hot = {.size = sizeof hot,
                                 .slot_size = FRAME_SIZE,
                                 .slots = SLOTS,
                                 .settings = WORDS(text_of("reserve=%d", RESERVE))};
    assert_ok(poold_open_or_create(sound.client, "hot", &hot, &party.user.pool));
    party.receiver = stage_open_queue(sound, in, POOLD_RECV);
    party.sender = stage_open_queue(sound, out, POOLD_SEND);
    return party;
}

struct kind {
    const char *name;
    void (*fill)(struct targets *targets);
    void (*go_on)(void);
};

static const struct kind *kind_named(const char *name)
{
    static const struct kind kinds[] = {{"a cache", fill_cache, go_round},
                                        {"a batch", fill_batch, cycle_batch},
                                        {"a circuit", fill_circuit, go_round},
                                        {"a two-way circuit", fill_both_ways, go_both_ways}};
    const struct kind *kind = kinds;
    while (strcmp(kind->name, name) != 0)
        kind++;
    return kind;
}

static struct targets begin(const struct daemon *daemon, const struct kind *kind)
{
    struct targets targets = {0};
    bool has_peer = kind->fill == fill_both_ways;
    victim = party_open(daemon, has_peer ? "back" : "line", "line");
    peer = has_peer ? party_open(daemon, "line", "back") : (struct party){0};
    kind->fill(&targets);
    return targets;
}

static void finish(const struct daemon *daemon, const struct kind *kind)
{
    release_held(&victim);
    if (peer.sound)
        release_held(&peer);
    for (int round = 0; round < 3; round++)
        kind->go_on();
    assert_queue_works(daemon, "line", &victim, peer.sound ? &peer : &victim);
    if (peer.sound)
        assert_queue_works(daemon, "back", &peer, &victim);
    poold_disconnect(victim.user.client);
    poold_disconnect(peer.user.client);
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
        struct targets targets = begin(daemon, kind_named(*what));
        for (long count = 1 + random() % 3; count; count--)
            scribble(&targets);
        if (random() % 2) /* or else the victim is the first to read it */
            report(daemon, "channels", NULL), report(daemon, "check", NULL);
        finish(daemon, kind_named(*what));
        testing_rewind(mark);
    }
    daemon_stop(daemon);
}

/* The record of a slot that the pool does not have is made to agree with the damage. */
static void the_daemon_follows_no_index_beyond_the_pool(void **what)
{
    struct daemon *daemon = frames_start("direct", 4, "");
    begin(daemon, kind_named(*what));
    const struct poold_fast_ *fast = (const void *)victim.user.pool;
    struct ledger ledger = hot_ledger();
    uint32_t beyond = RESERVE - 1;
    uint64_t word = poold_record_of_(fast, victim.held->handle & fast->index_field)->word;
    uint64_t handle = (victim.held->handle & ~fast->index_field) | beyond << HANDLE_POOL_BITS;
    assert_int_equal(word_state(word), SLOT_CACHED);
    ledger.records[beyond].word = word;
    if (strcmp(*what, "a cache") == 0) {
        ledger.caches->verdicts[beyond] = handle;
    } else {
        struct circuit_way *way = named_circuit()->ways;
        way->entries[(sender_sent(way->sender_word) - 1) % CIRCUIT_ENTRIES].handle = handle;
    }
    assert_true(report_stat(daemon, "hot", "slots") < beyond);
    assert_false(cache_has(victim.user, victim.held->handle));
    assert_int_equal(ledger.records[beyond].word, word);
    finish(daemon, kind_named(*what));
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(the_damage_stays_in_its_pool, "a cache"),
        TEST_WITH(the_damage_stays_in_its_pool, "a batch"),
        TEST_WITH(the_damage_stays_in_its_pool, "a circuit"),
        TEST_WITH(the_damage_stays_in_its_pool, "a two-way circuit"),
        TEST_WITH(the_daemon_follows_no_index_beyond_the_pool, "a cache"),
        TEST_WITH(the_daemon_follows_no_index_beyond_the_pool, "a circuit"),
    };
    return RUN_TESTS(tests, argc, argv);
}
