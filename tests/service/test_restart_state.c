/* Tests which state survives a kill, a clean restart, and a restart into a new binary. */
#include <signal.h>
#include <string.h>

#include "proto/wire/limits.h"
#include "tests/support/ctl_tool.h"
#include "tests/support/restart_fixture.h"
#include "tests/support/wire.h"

#define TEST_EACH_WAY(function) \
    TEST_WITH(function, "kill"), TEST_WITH(function, "restart"), TEST_WITH(function, "upgrade")

static struct daemon *start(void **state, const char *mode, const char *rest)
{
    const char *config = restart_config(mode, rest);
    return strcmp(*state, "upgrade") == 0 ? daemon_start_installed(config)
                                          : daemon_start_supervised("%s", config);
}

static void restart(void **state, struct daemon *daemon)
{
    char version[] = POOLD_VERSION;
    if (daemon->binary) {
        version[0] = 'N';
        daemon_install(daemon, version);
    }
    daemon_restart(daemon, strcmp(*state, "kill") == 0 ? SIGKILL : SIGUSR2);
    assert_text_at(report(daemon, "ping", NULL), "daemon_version", version);
}

/* Returns a report's array as text, without the ages in it. */
static char *listing(const struct daemon *daemon, const char *method, const char *pool,
                     const char *key)
{
    json_t *array = value_array(report(daemon, method, value_of("{s:s*}", "pool", pool)), key);
    assert_int_not_equal(json_array_size(array), 0);
    for (size_t i = 0; i < json_array_size(array); i++)
        for (const char *const *age = WORDS("age_ms", "oldest_ms", "oldest_hold_ms"); *age; age++)
            json_object_del(json_array_get(array, i), *age);
    return value_dump(array);
}

static void finish(struct daemon *daemon)
{
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

static void slots_keep_their_bytes_owners_and_sites(void **state)
{
    for (const char *const *mode = WORDS("direct", "brokered"); *mode; mode++) {
        struct daemon *daemon = start(state, *mode, "");
        struct holder *owner = holder_connect(daemon, "owner", 2),
                      *other = holder_connect(daemon, "other", 1);
        assert_ok(poold_keep(owner->client, owner->slots[1].handle));
        const char *before = listing(daemon, "slots", "frames", "slots");
        restart(state, daemon);

        assert_string_equal(listing(daemon, "slots", "frames", "slots"), before);
        assert_contains(before, "restart_fixture.c:");
        assert_string_equal(owner->slots[0].data, "owner");
        assert_error(poold_release(other->client, owner->slots[0].handle), POOLD_E_NOT_OWNER);
        assert_ok(poold_acquire(other->frames, &other->slots[1], 0));
        assert_error(poold_acquire(other->frames, &other->slots[2], 0), POOLD_E_EXHAUSTED);
        assert_ok(poold_release_many(owner->client, owner->slots, 2));
        assert_error(poold_release(owner->client, owner->slots[0].handle), POOLD_E_DOUBLE_RELEASE);
        finish(daemon);
    }
}

static void sites_of_departed_and_protocol_clients_survive(void **state)
{
    struct daemon *daemon = start(state, "direct", "");
    struct holder *gone = holder_connect(daemon, "gone", 1),
                  *late = holder_connect(daemon, "late", 0);
    struct wire *wire = wire_connect(daemon->socket);
    wire_call(wire, "hello", value_of("{s:i, s:s}", "version", 1, "name", "script"));
    wire_call(wire, "open", value_of("{s:s}", "pool", "frames"));
    wire_call(
        wire, "acquire",
        value_of("{s:s, s:{s:s, s:i}}", "pool", "frames", "site", "file", "a.py", "line", 12));
    const char *site = text_of("test_restart_state.c:%d", __LINE__ + 1);
    assert_ok(poold_release(gone->client, gone->slots[0].handle));
    holder_disconnect(gone);
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 2);
    restart(state, daemon);

    json_t *held = value_only(
        value_array(report(daemon, "slots", value_of("{s:s}", "pool", "frames")), "slots"));
    assert_text_at(held, "client", "script");
    assert_text_at(held, "site", "a.py:12");
    assert_error(poold_release(late->client, gone->slots[0].handle), POOLD_E_DOUBLE_RELEASE);
    json_t *event = value_only(report_events(daemon, "double_release"));
    assert_text_at(event, "released.client", "gone");
    assert_text_at(event, "released.site", site);
    wire_close(wire); /* it could not resume, but had its lease until now */
    AWAIT(report_stat(daemon, "frames", "in_use") == 0);
    assert_text_at(report(daemon, "leaks", NULL), "leaks.0.site", "a.py:12");
    finish(daemon);
}

static void tickets_shares_and_assemblies_survive(void **state)
{
    struct daemon *daemon = start(state, "direct", "");
    struct holder *giver = holder_connect(daemon, "giver", 2),
                  *taker = holder_connect(daemon, "taker", 0);
    poold_handle offered = 0, shared = 0;
    poold_source sources[] = {{.pool = giver->frames}, {.pool = giver->frames}};
    assert_ok(poold_offer(giver->client, giver->slots[0].handle, 6, &offered));
    assert_ok(poold_share(giver->client, &giver->slots[1], &shared, 1));
    assert_ok(poold_acquire_assembly(giver->client, sources, 2, &giver->slots[2], NULL));
    restart(state, daemon);

    assert_ok(poold_claim(taker->client, offered, &taker->slots[0]));
    assert_int_equal(taker->slots[0].size, 6);
    assert_error(poold_claim(taker->client, offered, &taker->slots[1]), POOLD_E_STALE);
    assert_ok(poold_release(giver->client, giver->slots[1].handle));
    assert_int_equal(report_stat(daemon, "frames", "in_use"), 4);
    assert_ok(poold_claim(taker->client, shared, &taker->slots[1]));
    assert_string_equal(taker->slots[1].data, "giver");
    assert_ok(poold_release_many(taker->client, taker->slots, 2));
    size_t count = 0;
    assert_ok(poold_parts(giver->client, giver->slots[2].handle, taker->slots, 1, &count));
    assert_int_equal(count, 1);
    assert_int_equal(taker->slots[0].handle, giver->slots[3].handle);
    assert_ok(poold_release(giver->client, giver->slots[2].handle));
    assert_int_equal(report_stat(daemon, "frames", "in_use"), 0);
    finish(daemon);
}

static void channels_keep_their_slots_and_subscribers(void **state)
{
    struct daemon *daemon = start(state, "brokered", "[channel all]\nmode = broadcast\ndepth = 2");
    struct holder *source = holder_connect(daemon, "source", 4),
                  *sink = holder_connect(daemon, "sink", 0);
    poold_channel *queue = holder_channel(source, "queue", POOLD_SEND),
                  *all = holder_channel(source, "all", POOLD_SEND);
    poold_channel *subscribers[] = {holder_channel(sink, "all", POOLD_RECV),
                                    holder_channel(source, "all", POOLD_RECV)};
    assert_ok(poold_send(queue, source->slots[0].handle, 1, 0));
    assert_ok(poold_send(all, source->slots[1].handle, 1, 0));
    const char *before = listing(daemon, "channels", NULL, "channels");
    restart(state, daemon);

    assert_string_equal(listing(daemon, "channels", NULL, "channels"), before);
    assert_ok(poold_send(queue, source->slots[2].handle, 2, 0));
    assert_ok(poold_send(all, source->slots[3].handle, 2, 0));
    poold_channel *receivers[] = {holder_channel(sink, "queue", POOLD_RECV), subscribers[0],
                                  subscribers[1]};
    for (size_t i = 0; i < 2 * COUNT_OF(receivers); i++) {
        poold_slot slot;
        assert_ok(poold_recv(receivers[i / 2], &slot, 0));
        assert_int_equal(slot.size, 1 + i % 2);
        assert_string_equal(slot.data, "source");
        assert_ok(poold_release((i < 4 ? sink : source)->client, slot.handle));
    }
    assert_int_equal(report_stat(daemon, "frames", "in_use"), 0);
    finish(daemon);
}

static poold_pool *make_pool(const struct holder *holder, const char *name, bool is_ephemeral)
{
    poold_pool *pool = NULL;
    poold_pool_definition definition = {
        .size = sizeof definition, .slot_size = 65536, .slots = 4, .ephemeral = is_ephemeral};
    assert_ok(poold_open_or_create(holder->client, name, &definition, &pool));
    return pool;
}

static void what_was_made_at_run_time_survives(void **state)
{
    struct daemon *daemon = start(state, "direct", "");
    struct holder *creator = holder_connect(daemon, "creator", 0);
    poold_pool *brief = make_pool(creator, "brief", true),
               *pinned = make_pool(creator, "pinned", false);
    poold_template_definition definition = {
        .size = sizeof definition, .pool_name = "frames", .bytes = "spark", .length = 6};
    assert_ok(poold_template_define(creator->client, "spark", &definition));
    definition.parts = WORDS("spark");
    assert_ok(poold_template_define(creator->client, "fire", &definition));
    assert_ok(poold_pin(pinned, NULL));
    const char *before = listing(daemon, "settings", NULL, "pools");
    restart(state, daemon);

    assert_string_equal(listing(daemon, "settings", NULL, "pools"), before);
    poold_template *fire = NULL;
    struct holder *user = holder_connect(daemon, "user", 0);
    assert_ok(poold_template_open(user->client, "fire", &fire));
    assert_ok(poold_acquire_template(fire, user->slots, NULL));
    assert_string_equal(user->slots[0].data, "spark");
    assert_int_equal(report_stat(daemon, "frames", "in_use"), 2);
    assert_error(poold_clear(pinned), POOLD_E_BUSY);
    assert_ok(poold_unpin(pinned));
    assert_ok(poold_clear(pinned));
    assert_ok(poold_close(pinned));
    assert_ok(poold_close(brief));
    AWAIT(value_length(report(daemon, "stats", NULL), "pools") == 2);
    assert_int_equal(report_stat(daemon, "pinned", "slots"), 0);
    finish(daemon);
}

static void a_shrunk_pool_keeps_its_gaps(void **state)
{
    struct daemon *daemon = start(state, "direct", "[pool big]\nslot_size = 64K\nmax_slots = 6");
    struct holder *holder = holder_connect(daemon, "holder", 0);
    poold_pool *big = NULL;
    poold_slot slots[6];
    assert_ok(poold_open(holder->client, "big", &big));
    assert_ok(poold_acquire_many(big, slots, 6, AWAIT_MS));
    for (size_t i = 0; i < 6; i++) {
        memset(slots[i].data, 'a' + (int)i, slots[i].size);
        if (i != 1 && i != 4)
            assert_ok(poold_release(holder->client, slots[i].handle));
    }
    assert_ok(poold_clear(big));
    restart(state, daemon);

    assert_int_equal(report_stat(daemon, "big", "slots"), 2);
    assert_int_equal(report_stat(daemon, "big", "committed_bytes"), 2 * 65536);
    assert_ok(poold_acquire_many(big, holder->slots, 4, AWAIT_MS));
    assert_int_equal(report_stat(daemon, "big", "committed_bytes"), 6 * 65536);
    for (size_t i = 0; i < 4; i++)
        memset(holder->slots[i].data, 0, 65536);
    assert_int_equal(((char *)slots[1].data)[65535], 'b');
    assert_int_equal(((char *)slots[4].data)[0], 'e');
    finish(daemon);
}

static void assert_setting(const struct holder *holder, const char *pool, const char *key,
                           const char *expected)
{
    char value[64];
    assert_ok(poold_get(holder->client, pool, key, value, sizeof value));
    assert_string_equal(value, expected);
}

static void a_live_setting_yields_only_to_an_edit_of_its_key(void **state)
{
    const char *unused = "[pool unused]\nslots = 1\nslot_size =";
    struct daemon *daemon = start(state, "direct", text_of("max_slots = 5\n%s 1K", unused));
    struct holder *holder = holder_connect(daemon, "holder", 1);
    assert_ok(poold_set(holder->client, "frames", "max_slots", "6"));
    assert_ok(poold_set(holder->client, "frames", "per_client_max", "2"));
    assert_ok(poold_set(holder->client, NULL, "max_clients", "99"));
    scratch_write(daemon->folder, "poold.conf",
                  restart_config("direct", text_of("max_slots = 7\nreset = zero\n%s 2K", unused)));
    restart(state, daemon);

    assert_setting(holder, "frames", "max_slots", "7");
    assert_setting(holder, "frames", "reset", "zero");
    assert_setting(holder, NULL, "max_clients", "99");
    assert_error(poold_acquire_many(holder->frames, &holder->slots[1], 2, 0), POOLD_E_QUOTA);
    assert_int_equal(report_stat(daemon, "unused", "slot_size"), 2048);

    scratch_write(daemon->folder, "poold.conf", restart_config("brokered", "max_slots = 8"));
    restart(state, daemon);
    assert_setting(holder, "frames", "mode", "direct");
    assert_setting(holder, "frames", "max_slots", "7");
    AWAIT(strstr(daemon_log(daemon), "keeps all of its settings: mode is fixed"));
    finish(daemon);
}

/* The short timers are set while the daemon is down, so that only its successor can end them. */
static void timers_run_on(void **state)
{
    struct daemon *daemon =
        start(state, "direct",
              "offer_ttl = 50ms\n[pool slow]\nslot_size = 64\nslots = 1\nquarantine = 1h");
    struct holder *holder = holder_connect(daemon, "holder", 4);
    poold_pool *slow = NULL;
    poold_slot slot;
    poold_handle ticket = 0;
    assert_ok(poold_open(holder->client, "slow", &slow));
    assert_ok(poold_acquire(slow, &slot, 0));
    assert_ok(poold_release(holder->client, slot.handle));
    assert_ok(poold_release_after(holder->client, holder->slots[0].handle, 3600000));
    daemon_take_down(daemon);
    assert_ok(poold_release_after(holder->client, holder->slots[1].handle, 50));
    assert_ok(poold_renew(holder->client, holder->slots[2].handle, 50));
    assert_ok(poold_offer(holder->client, holder->slots[3].handle, 1, &ticket));
    daemon_bring_back(daemon);
    restart(state, daemon);

    json_t *states =
        value_of("{s:i, s:i, s:i, s:i}", "idle", 2, "held", 0, "delayed", 1, "revoked", 1);
    AWAIT(json_equal(value_find(report_pool(daemon, "frames"), "states"), states));
    assert_error(poold_claim(holder->client, ticket, &slot), POOLD_E_REVOKED);
    assert_error(poold_release(holder->client, holder->slots[2].handle), POOLD_E_REVOKED);
    assert_int_equal(report_stat(daemon, "slow", "states.quarantined"), 1);
    finish(daemon);
}

static void counters_leaks_and_the_history_survive(void **state)
{
    struct daemon *daemon = start(state, "direct", "max_slots = 5");
    struct holder *leaker = holder_connect(daemon, "leaker", 4),
                  *holder = holder_connect(daemon, "holder", 1);
    assert_error(poold_acquire(holder->frames, &holder->slots[1], 0), POOLD_E_EXHAUSTED);
    assert_ok(poold_release(holder->client, holder->slots[0].handle));
    assert_error(poold_release(holder->client, holder->slots[0].handle), POOLD_E_DOUBLE_RELEASE);
    holder_disconnect(leaker);
    AWAIT(report_count(daemon, "leak") == 4 && report_stat(daemon, "frames", "clients") == 1);
    const char *stats = listing(daemon, "stats", NULL, "pools"),
               *leaks = listing(daemon, "leaks", NULL, "leaks"),
               *events = listing(daemon, "audit", NULL, "events");
    restart(state, daemon);

    assert_string_equal(listing(daemon, "stats", NULL, "pools"), stats);
    assert_string_equal(listing(daemon, "leaks", NULL, "leaks"), leaks);
    assert_string_equal(listing(daemon, "audit", NULL, "events"), events);
    assert_int_equal(report_stat(daemon, "frames", "acquires"), 5);
    assert_int_equal(report_count(daemon, "double_release"), 1);
    assert_int_at(report(daemon, "stats", NULL), "daemon.restarts", 1);
    finish(daemon);
}

static void a_follower_of_the_audit_misses_and_repeats_nothing(void **state)
{
    struct daemon *daemon = start(state, "direct", "");
    struct holder *holder = holder_connect(daemon, "holder", 1);
    struct program *follower = ctl_start(daemon, WORDS("audit", "--follow", "--json"));
    assert_ok(poold_release(holder->client, holder->slots[0].handle));
    assert_error(poold_release(holder->client, holder->slots[0].handle), POOLD_E_DOUBLE_RELEASE);
    AWAIT(strstr(scratch_read(follower->out_path), "double_release"));
    restart(state, daemon);

    assert_error(poold_release(holder->client, 1), POOLD_E_INVALID);
    AWAIT(strstr(scratch_read(follower->out_path), "invalid_release"));
    child_kill(follower->child);
    json_t *events = ctl_json_lines(scratch_read(follower->out_path));
    assert_int_equal(json_array_size(events), 2);
    assert_int_at(events, "1.seq", value_int(events, "0.seq") + 1);
    finish(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_EACH_WAY(slots_keep_their_bytes_owners_and_sites),
        TEST_EACH_WAY(sites_of_departed_and_protocol_clients_survive),
        TEST_EACH_WAY(tickets_shares_and_assemblies_survive),
        TEST_EACH_WAY(channels_keep_their_slots_and_subscribers),
        TEST_EACH_WAY(what_was_made_at_run_time_survives),
        TEST_EACH_WAY(a_shrunk_pool_keeps_its_gaps),
        TEST_EACH_WAY(a_live_setting_yields_only_to_an_edit_of_its_key),
        TEST_EACH_WAY(timers_run_on),
        TEST_EACH_WAY(counters_leaks_and_the_history_survive),
        TEST_EACH_WAY(a_follower_of_the_audit_misses_and_repeats_nothing),
    };
    return RUN_TESTS(tests, argc, argv);
}
