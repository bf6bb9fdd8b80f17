#include "tests/crash/support/daemon_harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/crash_injector.h"

#define MARK 0x5a
#define QUICK_SITES 2
#define MOST_TESTS 128

struct stage stage;
static struct trail first, second;
static char account[256]; /* of the trial that is under way */

poold_slot *player_next(struct player *player)
{
    return &player->slots[player->count];
}

void player_mark(struct player *player, size_t count)
{
    for (; count; count--)
        memset(player->slots[player->count++].data, MARK, ERRAND_BYTES);
}

void player_acquire(struct player *player, size_t count)
{
    assert_ok(poold_acquire_many(player->frames, player_next(player), count, AWAIT_MS));
    player_mark(player, count);
}

static void verify(const poold_slot *slot)
{
    for (size_t i = 0; i < ERRAND_BYTES; i++)
        assert_int_equal(((const unsigned char *)slot->data)[i], MARK);
}

void player_accept(struct player *player, size_t count)
{
    for (; count; count--)
        verify(&player->slots[player->count++]);
}

poold_slot *player_give(struct player *player, size_t count)
{
    player->count -= count;
    return player_next(player);
}

static void leave(void *object)
{
    struct player *player = object;
    poold_disconnect(player->client);
    player->client = NULL;
}

static void enter(struct player *player, const char *name)
{
    *player = (struct player){.client = daemon_connect(stage.daemon, name)};
    testing_defer(leave, player);
    assert_ok(poold_open(player->client, "frames", &player->frames));
    assert_ok(poold_open(player->client, "parts", &player->parts));
}

static void set_stage(const struct errand *errand)
{
    const char *mode = errand->is_direct ? "direct" : "brokered";
    stage.daemon = daemon_start_supervised(
        "[pool frames]\nslot_size = %d\nslots = %d\nmode = %s\n%s\n"
        "[pool parts]\nslot_size = %d\nslots = %d\nmode = %s\n"
        "[pool spare]\nslot_size = 4K\nslots = 2\nmax_slots = 8\ngrow_by = 2\nmode = %s\n",
        ERRAND_BYTES, ERRAND_SLOTS, mode, errand->setting ? errand->setting : "", ERRAND_BYTES,
        ERRAND_SLOTS, mode, mode);
    enter(&stage.subject, "subject");
    enter(&stage.peer, "peer");
    player_acquire(&stage.peer, 1);
    if (errand->prepare)
        errand->prepare();
}

static json_t *ask(const char *method, const json_t *arguments)
{
    json_t *result = NULL;
    assert_ok(report_try(stage.peer.client, method, arguments, &result));
    return result;
}

/* Counts the elements of an array by their values at some paths. */
static void tally(json_t *summary, const json_t *array, const char *const *paths)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *line = "";
        for (const char *const *path = paths; *path; path++) {
            json_t *value = value_find(json_array_get(array, i), *path);
            char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS) : NULL;
            line = text ? text_of("%s%s=%s ", line, *path, text) : line;
            free(text);
        }
        json_int_t count = json_integer_value(json_object_get(summary, line));
        json_object_set_new(summary, line, json_integer(count + 1));
    }
}

static json_t *summarize(void)
{
    json_t *summary = value_keep(json_object()), *stats = ask("stats", NULL);
    tally(summary, value_array(stats, "pools"),
          WORDS("name", "slots", "max_slots", "states", "references", "acquires", "clients", "pins",
                "waiters", "committed_bytes", "draining"));
    tally(summary, value_find(stats, "templates"),
          WORDS("name", "pool", "in_use", "template_bytes"));
    tally(summary, value_array(ask("clients", NULL), "clients"),
          WORDS("name", "held", "pool_count"));
    tally(summary, value_array(ask("channels", NULL), "channels"),
          WORDS("name", "queued", "dropped", "sent", "senders.0.client", "senders.1.client",
                "receivers.0.client", "receivers.1.client", "receivers.2.client"));
    tally(summary, value_array(ask("slots", value_of("{s:s}", "pool", "frames")), "slots"),
          WORDS("state", "client", "site", "channel", "acquired.site", "sent.site"));
    return summary;
}

static void show_lacking(const char *label, json_t *these, const json_t *others)
{
    const char *line;
    json_t *count;
    json_object_foreach(these, line, count)
    {
        if (!json_equal(count, json_object_get(others, line)))
            print_error("%s %lld of: %s\n", label, json_integer_value(count), line);
    }
}

static void await_summary(json_t *expected)
{
    int64_t deadline = now_ms() + AWAIT_MS;
    for (json_t *found; !json_equal(found = summarize(), expected); usleep(2000)) {
        if (now_ms() < deadline)
            continue;
        show_lacking("expected", expected, found);
        show_lacking("found", found, expected);
        FAIL("the reports differ from those of a run with no kill");
    }
}

static void drain(poold_pool *pool, size_t count)
{
    poold_slot slots[ERRAND_SLOTS + 1];
    assert_ok(poold_acquire_many(pool, slots, count, AWAIT_MS));
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < i; j++)
            assert_ptr_not_equal(slots[i].data, slots[j].data);
    assert_error(poold_try_acquire(pool, &slots[count]), POOLD_E_EXHAUSTED);
}

static void give_back(const struct player *player)
{
    for (size_t i = 0; i < player->count; i++)
        verify(&player->slots[i]);
    assert_ok(poold_release_many(player->client, player->slots, player->count));
}

static void clear_stage(const struct errand *errand)
{
    assert_ledgers_sound(stage.daemon);
    if (errand->conclude)
        errand->conclude();
    give_back(&stage.subject);
    give_back(&stage.peer);
    const char *event;
    json_t *count, *events = value_find(ask("stats", NULL), "events");
    json_object_foreach(events, event, count)
    {
        if (json_integer_value(count) && strcmp(event, "admin") != 0 &&
            !(errand->event && strcmp(event, errand->event) == 0))
            FAIL("the audit has a false %s", event);
    }
    drain(stage.peer.frames, ERRAND_SLOTS - errand->delayed);
    drain(stage.peer.parts, ERRAND_SLOTS);
    assert_ledgers_sound(stage.daemon);
    daemon_stop(stage.daemon);
}

static json_t *run_unharmed(const struct errand *errand)
{
    const void *mark = testing_mark();
    set_stage(errand);
    errand->perform();
    AWAIT(value_int(ask("stats", NULL), "pools.0.in_use") == errand->in_use + 1);
    json_t *summary = json_incref(summarize());
    clear_stage(errand);
    testing_rewind(mark);
    return value_keep(summary);
}

static void show_account(void *unused)
{
    (void)unused;
    if (*account)
        print_error("the daemon was killed at %s\n", account);
    *account = '\0';
}

/* `again` is where its successor is killed, or NULL. False if a site was not come to. */
static bool run_trial(const struct errand *errand, json_t *expected, struct ambush_site site,
                      const struct ambush_site *again)
{
    const void *mark = testing_mark();
    snprintf(account, sizeof account, "%s%s%s", ambush_describe(site),
             again ? ", and its successor at " : "", again ? ambush_describe(*again) : "");
    testing_defer(show_account, NULL);
    set_stage(errand);
    first.target = site;
    second.target = again ? *again : site;
    struct ambush *ambush = ambush_lay(stage.daemon, &first, again ? &second : NULL);
    errand->perform();
    ambush_finish(ambush);
    await_summary(expected);
    clear_stage(errand);
    *account = '\0';
    testing_rewind(mark);
    return first.is_hit && (!again || second.is_hit);
}

static struct trail *copy_of(const struct trail *trail)
{
    struct trail *copy = malloc(sizeof *copy);
    require(copy && trail->count && trail->count < AMBUSH_SITES);
    *copy = *trail;
    return testing_defer(free, copy);
}

static bool is_torture(void)
{
    return getenv("POOLD_TORTURE");
}

/* Keeps `most` sites, evenly spread, of those that follow an atomic exchange; or else of all. */
static void thin_out(struct trail *trail, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i + 1 < trail->count; i++)
        if (trail->sites[i].is_exchange)
            trail->sites[count++] = trail->sites[i + 1];
    count = count ? count : trail->count;
    trail->count = count < most ? count : most;
    for (size_t i = 0; i < trail->count; i++)
        trail->sites[i] = trail->sites[(2 * i + 1) * count / (2 * trail->count)];
}

/* The clock, and which client comes first, decide some of the path. */
static void judge_misses(size_t count, size_t missed)
{
    if (is_torture())
        print_message("%zu sites, of which %zu were not come to again\n", count, missed);
    if (missed > QUICK_SITES + count / 3)
        FAIL("%zu of %zu sites were not come to again", missed, count);
}

static void kill_in_errand(void **state)
{
    const struct errand *errand = *state;
    json_t *expected = run_unharmed(errand);
    run_trial(errand, expected, (struct ambush_site){.kind = SITE_END}, NULL);
    struct trail *plan = copy_of(&first);
    size_t missed = 0;
    if (!is_torture())
        thin_out(plan, TESTING_ASAN ? 1 : QUICK_SITES);
    for (size_t i = 0; i < plan->count; i++)
        missed += !run_trial(errand, expected, plan->sites[i], NULL);
    judge_misses(plan->count, missed);
}

static bool has_site(const struct trail *set, struct ambush_site site)
{
    for (size_t i = 0; i < set->count; i++)
        if (ambush_sites_are_equal(set->sites[i], site))
            return true;
    return false;
}

static void add_site(struct trail *set, struct ambush_site site)
{
    require(set->count < AMBUSH_SITES);
    set->sites[set->count++] = site;
}

/* The first daemon dies after each of its exchanges. A site of the successor's is hit once in each
 * errand if it is an exchange, and otherwise once in all. Misses are judged against a whole
 * recovery, since the sites that are left to hit are largely those that depend on the clock. */
static void kill_in_recovery(void **state)
{
    static struct trail hit_by_all, hit_here;
    const struct errand *errand = *state;
    const struct ambush_site end = {.kind = SITE_END};
    json_t *expected = run_unharmed(errand);
    run_trial(errand, expected, end, NULL);
    struct trail *plan = copy_of(&first);
    hit_here.count = 0;
    thin_out(plan, is_torture() ? AMBUSH_SITES : 1);
    for (size_t i = 0; i < plan->count; i++) {
        run_trial(errand, expected, plan->sites[i], &end);
        struct trail *recovery = copy_of(&second);
        size_t missed = 0;
        if (!is_torture())
            thin_out(recovery, 1);
        for (size_t j = 0; j < recovery->count; j++) {
            struct ambush_site site = recovery->sites[j];
            struct trail *hit = site.is_exchange ? &hit_here : &hit_by_all;
            if (is_torture() && has_site(hit, site))
                continue;
            if (run_trial(errand, expected, plan->sites[i], &site))
                add_site(hit, site);
            else
                missed++;
        }
        judge_misses(recovery->count, missed);
    }
}

int errands_main(const struct errand *errands, size_t count, int argc, char **argv)
{
    static struct CMUnitTest tests[MOST_TESTS];
    static char names[MOST_TESTS / 2][96];
    size_t total = 0;
    require(count <= MOST_TESTS / 2);
    for (size_t i = 0; i < count; i += TESTING_ASAN && !is_torture() ? 4 : 1) {
        tests[total++] = (struct CMUnitTest){errands[i].name, kill_in_errand, testing_setup,
                                             testing_teardown, (void *)&errands[i]};
        if (!errands[i].needs_repair)
            continue;
        snprintf(names[i], sizeof names[i], "recovery from %s", errands[i].name);
        tests[total++] = (struct CMUnitTest){names[i], kill_in_recovery, testing_setup,
                                             testing_teardown, (void *)&errands[i]};
    }
    testing_select(argc, argv);
    return _cmocka_run_group_tests("errands", tests, total, NULL, NULL) != 0;
}
