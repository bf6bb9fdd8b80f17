#include "tests/crash/support/client_harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/crash/support/tracer.h"

#define QUICK_COMMITS (TESTING_ASAN ? 1 : 5)
#define MOST_ACTS 64
#define ATTEMPTS 4
#define PAST_A_TICK_US 120000

struct trial trial;

static poold_client *admin;
static struct recording recording;
static char whereabouts[512]; /* of the trial that is under way */
static size_t trial_count, miss_count;

static void call(void (*function)(void))
{
    if (function)
        function();
}

static json_t *ask(const char *method, const json_t *arguments)
{
    json_t *result = NULL;
    assert_ok(report_try(admin, method, arguments, &result));
    return result;
}

static bool victim_is_killed(void)
{
    return trial.fate <= OVERTAKEN_AND_KILLED;
}

bool victim_is_spared(void)
{
    return !victim_is_killed() && trial.fate != EVICTED_AND_RESUMED;
}

bool victim_succeeds(int error)
{
    bool is_explained = error == POOLD_E_EXHAUSTED
                            ? trial.fate >= STARVED_AND_RESUMED
                            : trial.fate == EVICTED_AND_RESUMED &&
                                  (error == POOLD_E_REVOKED || error == POOLD_E_STALE);
    if (!is_explained)
        assert_ok(error);
    return !error;
}

static void play_victim(struct child *parent, void *context)
{
    struct cast *victim = context;
    victim->user = frames_open(trial.daemon, "victim");
    call(trial.act->rehearse);
    tracer_submit(parent, trial.act->perform);
    for (size_t i = 0; i < victim->count; i++) {
        poold_slot *slot = &victim->slots[i];
        if (victim_is_spared() && poold_is_shared(victim->user.client, slot->handle) == 0)
            memset(slot->data, 'v', slot->size);
        victim_succeeds(poold_release(victim->user.client, slot->handle));
    }
    poold_disconnect(victim->user.client);
}

/* A slot that has been handed on has more in its record for an evicted holder to spoil. */
static void rival_mark(void)
{
    struct cast *rival = &trial.rival;
    poold_slot *slot = &rival->slots[rival->count++];
    poold_handle ticket = 0;
    number_write(slot, 1000 + rival->count);
    if (trial.fate == EVICTED_AND_RESUMED) {
        assert_ok(poold_offer_slot(rival->user.client, slot, &ticket));
        assert_ok(poold_claim(rival->user.client, ticket, slot));
    }
}

void rival_take_up_to(size_t count)
{
    while (trial.rival.count < count) {
        trial.rival.slots[trial.rival.count] = life_wait(trial.rival.user);
        rival_mark();
    }
}

void rival_take_the_rest(void)
{
    struct cast *rival = &trial.rival;
    while (poold_try_acquire(rival->user.pool, &rival->slots[rival->count]) == 0)
        rival_mark();
}

void rival_release_down_to(size_t count)
{
    struct cast *rival = &trial.rival;
    while (rival->count > count) {
        poold_slot *slot = &rival->slots[--rival->count], found;
        assert_ok(poold_resolve(rival->user.client, slot->handle, &found));
        if (trial.fate == EVICTED_AND_RESUMED) { /* which gives up on the bytes */
            assert_int_equal(found.size, slot->size);
            assert_int_equal(found.tag, slot->tag);
        } else {
            number_read(slot);
        }
        assert_ok(poold_release(rival->user.client, slot->handle));
    }
}

static void assert_sound(void)
{
    assert_length_at(ask("check", NULL), "problems", 0);
}

static void overtake(void)
{
    if (trial.fate == EVICTED_AND_RESUMED)
        ask("reclaim", value_of("{s:s,s:b}", "client", "victim", "force", true));
    call(trial.act->overtake);
    rival_take_up_to(trial.slots - trial.act->reach);
    rival_take_the_rest();
    assert_sound();
    if (trial.fate == OVERTAKEN_AND_RESUMED)
        rival_release_down_to(0);
}

static struct tracee trial_begin(enum fate fate)
{
    const struct act *act = trial.act;
    trial.fate = fate;
    trial.rival.user.client = daemon_connect(trial.daemon, "rival");
    poold_pool_definition definition = {
        .size = sizeof definition,
        .slot_size = FRAME_SIZE,
        .slots = trial.slots,
        .settings =
            WORDS(act->makes_tickets && victim_is_killed() ? "offer_ttl=10ms" : "offer_ttl=1h",
                  act->setting, act->other_setting),
    };
    assert_ok(poold_open_or_create(trial.rival.user.client, "frames", &definition,
                                   &trial.rival.user.pool));
    call(act->set);
    struct tracee tracee = {child_start(play_victim, &trial.victim), .on_sleep = act->wake};
    tracer_attach(&tracee);
    call(act->cue);
    return tracee;
}

static void assert_no_false_report(const json_t *stats)
{
    static const char *const faults[] = {
        "double_release",      "stale_release", "foreign_release", "invalid_release", "overrun",
        "write_after_release", "leak",          "unclaimed"};
    size_t count = COUNT_OF(faults) - (victim_is_killed() ? 2 : 0);
    for (size_t i = 0; trial.fate != EVICTED_AND_RESUMED && i < count; i++)
        if (json_integer_value(value_find(stats, text_of("pools.0.events.%s", faults[i]))))
            FAIL("the audit has found a %s", faults[i]);
}

static bool victim_is_listed(void)
{
    json_t *clients = value_array(ask("clients", NULL), "clients");
    return json_array_size(value_select(clients, "name", "victim"));
}

static void trial_end(struct tracee *tracee)
{
    if (victim_is_killed()) {
        child_kill(tracee->child);
    } else {
        tracer_finish(tracee);
        call(victim_is_spared() ? trial.act->review : NULL);
        tracer_release(tracee);
        child_join(tracee->child);
    }
    AWAIT(!victim_is_listed());
    call(trial.act->judge);
    rival_take_up_to(trial.slots);
    assert_none_free(trial.rival.user);
    rival_release_down_to(0);
    poold_disconnect(trial.rival.user.client);

    json_t *stats = NULL; /* `check` sees most in a pool that nobody has open */
    AWAIT(value_int(stats = ask("stats", NULL), "pools.0.clients") == 0 &&
          value_int(stats, "pools.0.references") == 0);
    assert_sound();
    assert_no_false_report(stats);
    assert_ok(poold_destroy(admin, "frames", AWAIT_MS));
}

static void record(void)
{
    void *mark = testing_mark();
    struct tracee tracee = trial_begin(OVERTAKEN_AND_RESUMED);
    tracer_record(&tracee, &recording);
    trial_end(&tracee);
    testing_rewind(mark);
}

static bool halt_at(size_t position, enum fate fate, bool is_slow)
{
    static const char *const fates[] = {"killed", "overtaken and killed", "overtaken and resumed",
                                        "starved and resumed", "evicted and resumed"};
    void *mark = testing_mark();
    struct point point = recording.points[position];
    snprintf(whereabouts, sizeof whereabouts, "%s at point %zu, %s", fates[fate], position,
             tracer_describe(point));
    struct tracee tracee = trial_begin(fate);
    if (is_slow)
        usleep(PAST_A_TICK_US);
    bool is_reached = tracer_run_to(&tracee, point);
    if (fate != KILLED)
        overtake();
    trial_end(&tracee);
    *whereabouts = '\0';
    testing_rewind(mark);
    return is_reached;
}

/* Some paths depend on whether the daemon's clock has ticked, as it does in a slow recording. */
static void try_point(size_t position, enum fate fate)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (halt_at(position, fate, attempt % 2)) {
            trial_count++;
            return;
        }
    }
    print_message("no run came to %s\n", tracer_describe(recording.points[position]));
    miss_count++;
}

static void try_all_points(void)
{
    for (size_t position = 0; position < recording.count; position++)
        for (enum fate fate = 0; fate < FATES; fate++)
            try_point(position, fate);
}

/* The rival gets in just before a commit, and the victim is killed or evicted just after it. */
static void try_some_points(void)
{
    static const enum fate before[] = {OVERTAKEN_AND_RESUMED, STARVED_AND_RESUMED};
    static const enum fate after[] = {KILLED, OVERTAKEN_AND_KILLED};
    size_t commits = 0, seen = 0, tried = 0;
    for (size_t position = 0; position < recording.count; position++)
        commits += recording.points[position].is_commit;
    assert_true(commits > 0);
    for (size_t position = 0; position < recording.count; position++) {
        if (!recording.points[position].is_commit || seen++ * QUICK_COMMITS < tried * commits)
            continue;
        try_point(position, before[tried % 2]);
        try_point(position + 1, after[tried++ % 2]);
        try_point(position + 1, EVICTED_AND_RESUMED);
    }
}

static void show_whereabouts(void *object)
{
    (void)object;
    if (*whereabouts)
        fprintf(stderr, "the victim was %s\n", whereabouts);
    *whereabouts = '\0';
}

static void halted_anywhere(void **state)
{
    trial = (struct trial){.act = *state, .daemon = daemon_start("[daemon]\n")};
    trial.slots = trial.act->slots ? trial.act->slots : STEP_SLOTS;
    trial_count = miss_count = 0;
    admin = daemon_connect(trial.daemon, "admin");
    testing_defer(show_whereabouts, NULL);
    record();
    (getenv("POOLD_TORTURE") ? try_all_points : try_some_points)();
    print_message("%zu instructions, %zu points, %zu trials\n", recording.instructions,
                  recording.count, trial_count);
    assert_true(trial_count > 0 && miss_count <= 2 * FATES + trial_count / 20);
    poold_disconnect(admin);
    daemon_stop(trial.daemon);
}

int steps_main(const struct act *acts, size_t count, int argc, char **argv)
{
    struct CMUnitTest tests[MOST_ACTS];
    size_t chosen = 0, stride = TESTING_ASAN && !getenv("POOLD_TORTURE") ? 4 : 1;
    require(count <= MOST_ACTS);
    for (size_t i = 0; i < count; i += stride)
        tests[chosen++] = (struct CMUnitTest){acts[i].name, halted_anywhere, testing_setup,
                                              testing_teardown, (void *)&acts[i]};
    testing_select(argc, argv);
    return _cmocka_run_group_tests("steps", tests, chosen, NULL, NULL) != 0;
}
