#include "tests/crash/support/client_harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/crash/support/tracer.h"
#include "tests/support/cache_helpers.h"

#define QUICK_COMMITS (TESTING_ASAN ? 1 : 5)
#define MOST_SCENARIOS 64
#define ATTEMPTS 4
#define PAST_A_TICK_US 120000

struct trial trial;

static poold_client *admin;
static struct recording recording;
static char trial_description[512]; /* of the trial in progress, for a failure's message */
static size_t trial_count, miss_count;
static bool *is_recorded; /* shared with the subject */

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

static bool subject_is_killed(void)
{
    return trial.disruption <= OVERTAKEN_AND_KILLED;
}

bool subject_is_unharmed(void)
{
    return !subject_is_killed() && trial.disruption != EVICTED_AND_RESUMED;
}

bool subject_succeeds(int error)
{
    bool is_explained = error == POOLD_E_EXHAUSTED
                            ? trial.disruption >= STARVED_AND_RESUMED
                            : trial.disruption == EVICTED_AND_RESUMED &&
                                  (error == POOLD_E_REVOKED || error == POOLD_E_STALE);
    if (!is_explained)
        assert_ok(error);
    return !error;
}

static void run_subject(struct child *parent, void *context)
{
    struct test_client *subject = context;
    trial.other = parent;
    subject->user = frames_open(trial.daemon, "subject");
    call(trial.scenario->prepare);
    tracer_run_traced(parent, trial.scenario->run);
    if (!*is_recorded)
        *is_recorded = !trial.scenario->took_its_path || trial.scenario->took_its_path();
    for (size_t i = 0; i < subject->count; i++) {
        poold_slot *slot = &subject->slots[i];
        if (subject_is_unharmed() && poold_is_shared(subject->user.client, slot->handle) == 0)
            memset(slot->data, 'v', slot->size);
        subject_succeeds(poold_release(subject->user.client, slot->handle));
    }
    poold_disconnect(subject->user.client);
}

/* Marks the rival's newest slot. After an eviction the rival also hands the slot to itself, so that
 * the record has more fields that the evicted subject could wrongly overwrite. */
static void rival_mark(void)
{
    struct test_client *rival = &trial.rival;
    poold_slot *slot = &rival->slots[rival->count++];
    poold_handle ticket = 0;
    number_write(slot, 1000 + rival->count);
    if (trial.disruption == EVICTED_AND_RESUMED) {
        assert_ok(poold_offer_slot(rival->user.client, slot, &ticket));
        assert_ok(poold_claim(rival->user.client, ticket, slot));
    }
}

void rival_take_up_to(size_t count)
{
    while (trial.rival.count < count) {
        trial.rival.slots[trial.rival.count] = frames_await_slot(trial.rival.user);
        rival_mark();
    }
}

void rival_take_the_rest(void)
{
    struct test_client *rival = &trial.rival;
    while (poold_try_acquire(rival->user.pool, &rival->slots[rival->count]) == 0)
        rival_mark();
}

void rival_release_down_to(size_t count)
{
    struct test_client *rival = &trial.rival;
    while (rival->count > count) {
        poold_slot *slot = &rival->slots[--rival->count], found;
        assert_ok(poold_resolve(rival->user.client, slot->handle, &found));
        if (trial.disruption == EVICTED_AND_RESUMED) { /* the evicted subject may write the bytes */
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

static void while_halted(void)
{
    if (trial.disruption == EVICTED_AND_RESUMED)
        ask("reclaim", value_of("{s:s,s:b}", "client", "subject", "force", true));
    call(trial.scenario->while_halted);
    rival_take_up_to(trial.slots - trial.scenario->most_in_use);
    rival_take_the_rest();
    assert_sound();
    if (trial.disruption != OVERTAKEN_AND_RESUMED)
        return;
    rival_release_down_to(0);
    call(trial.scenario->before_resume);
}

static struct tracee trial_begin(enum disruption disruption, bool is_slow)
{
    const struct scenario *scenario = trial.scenario;
    trial.disruption = disruption;
    trial.rival.user.client = daemon_connect(trial.daemon, "rival");
    poold_pool_definition definition = {
        .size = sizeof definition,
        .slot_size = FRAME_SIZE,
        .slots = trial.slots,
        .settings = WORDS(scenario->makes_tickets && subject_is_killed() ? "offer_ttl=10ms"
                                                                         : "offer_ttl=1h",
                          scenario->setting, scenario->other_setting),
    };
    assert_ok(poold_open_or_create(trial.rival.user.client, "frames", &definition,
                                   &trial.rival.user.pool));
    if (scenario->uses_caches && is_slow)
        cache_await_first_sweep(trial.rival.user);
    call(scenario->set_up);
    struct tracee tracee = {child_start(run_subject, &trial.subject),
                            .on_sleep = scenario->on_sleep};
    trial.other = tracee.child;
    call(scenario->meanwhile);
    tracer_attach(&tracee);
    call(scenario->before_run);
    return tracee;
}

static void assert_no_false_report(const json_t *stats)
{
    static const char *const faults[] = {
        "double_release",      "stale_release", "foreign_release", "invalid_release", "overrun",
        "write_after_release", "leak",          "unclaimed"};
    size_t count = COUNT_OF(faults) - (subject_is_killed() ? 2 : 0);
    for (size_t i = 0; trial.disruption != EVICTED_AND_RESUMED && i < count; i++)
        if (json_integer_value(value_find(stats, text_of("pools.0.events.%s", faults[i]))))
            FAIL("the audit has found a %s", faults[i]);
}

static bool subject_is_listed(void)
{
    json_t *clients = value_array(ask("clients", NULL), "clients");
    return json_array_size(value_select(clients, "name", "subject"));
}

static void trial_end(struct tracee *tracee)
{
    if (subject_is_killed()) {
        child_kill(tracee->child);
    } else {
        tracer_finish(tracee);
        call(subject_is_unharmed() ? trial.scenario->after_run : NULL);
        tracer_detach(tracee);
        child_join(tracee->child);
    }
    AWAIT(!subject_is_listed());
    call(trial.scenario->verify);
    rival_take_up_to(trial.slots);
    assert_none_free(trial.rival.user);
    rival_release_down_to(0);
    poold_disconnect(trial.rival.user.client);

    /* `check` verifies most in a pool that nobody has open. */
    json_t *stats = NULL;
    AWAIT(value_int(stats = ask("stats", frames_named()), "pools.0.clients") == 0 &&
          value_int(stats, "pools.0.references") == 0);
    assert_sound();
    assert_no_false_report(stats);
    assert_ok(poold_destroy(admin, "frames", AWAIT_MS));
}

static void record(void)
{
    *is_recorded = false;
    for (int64_t deadline = now_ms() + AWAIT_MS; !*is_recorded;) {
        if (now_ms() > deadline)
            FAIL("the subject never took the path that the scenario is about");
        void *mark = testing_mark();
        struct tracee tracee = trial_begin(OVERTAKEN_AND_RESUMED, true);
        tracer_record(&tracee, &recording);
        trial_end(&tracee);
        testing_rewind(mark);
    }
}

static bool halt_at(size_t position, enum disruption disruption, bool is_slow)
{
    static const char *const names[] = {"killed", "overtaken and killed", "overtaken and resumed",
                                        "starved and resumed", "evicted and resumed"};
    void *mark = testing_mark();
    struct breakpoint point = recording.points[position];
    snprintf(trial_description, sizeof trial_description, "%s at point %zu, %s", names[disruption],
             position, tracer_describe(point));
    struct tracee tracee = trial_begin(disruption, is_slow);
    if (is_slow && !trial.scenario->uses_caches)
        usleep(PAST_A_TICK_US);
    bool is_reached = tracer_run_to(&tracee, point);
    if (disruption != KILLED)
        while_halted();
    trial_end(&tracee);
    *trial_description = '\0';
    testing_rewind(mark);
    return is_reached;
}

/* Some paths are taken only if the daemon's clock has ticked, as it does during the slow recording
 * run. So every other attempt waits for a tick. */
static void try_point(size_t position, enum disruption disruption)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (halt_at(position, disruption, attempt % 2)) {
            trial_count++;
            return;
        }
    }
    print_message("no run came to %s\n", tracer_describe(recording.points[position]));
    miss_count++;
}

static void try_all_points(void)
{
    unsigned most_passes = trial.scenario->most_passes;
    for (size_t position = 0; position < recording.count; position++) {
        if (most_passes && recording.points[position].passes >= most_passes)
            continue;
        for (enum disruption disruption = 0; disruption < DISRUPTIONS; disruption++)
            try_point(position, disruption);
    }
}

/* The rival overtakes just before a commit, and the subject is killed or evicted just after it. */
static void try_some_points(void)
{
    static const enum disruption before[] = {OVERTAKEN_AND_RESUMED, STARVED_AND_RESUMED};
    static const enum disruption after[] = {KILLED, OVERTAKEN_AND_KILLED};
    size_t commits = 0, seen = 0, tried = 0;
    for (size_t position = 0; position < recording.count; position++)
        commits += recording.points[position].is_commit;
    if (!commits) /* it commits with a plain store */
        for (; commits + 1 < recording.count; commits++)
            recording.points[commits].is_commit = true;
    assert_true(commits > 0);
    for (size_t position = 0; position < recording.count; position++) {
        if (!recording.points[position].is_commit || seen++ * QUICK_COMMITS < tried * commits)
            continue;
        try_point(position, before[tried % 2]);
        try_point(position + 1, after[tried++ % 2]);
        try_point(position + 1, EVICTED_AND_RESUMED);
    }
}

static void show_trial(void *object)
{
    (void)object;
    if (*trial_description)
        fprintf(stderr, "the subject was %s\n", trial_description);
    *trial_description = '\0';
}

static void halted_anywhere(void **state)
{
    trial = (struct trial){.scenario = *state, .daemon = daemon_start("[daemon]\n")};
    trial.slots = trial.scenario->slots ? trial.scenario->slots : SCENARIO_SLOTS;
    trial_count = miss_count = 0;
    admin = daemon_connect(trial.daemon, "admin");
    testing_defer(show_trial, NULL);
    record();
    if (getenv("POOLD_TORTURE"))
        try_all_points();
    else
        try_some_points();
    print_message("%zu instructions, %zu points, %zu trials\n", recording.instructions,
                  recording.count, trial_count);
    assert_true(trial_count > 0 && miss_count <= 2 * DISRUPTIONS + trial_count / 20);
    poold_disconnect(admin);
    daemon_stop(trial.daemon);
}

int client_harness_main(const struct scenario *scenarios, size_t count, int argc, char **argv)
{
    struct CMUnitTest tests[MOST_SCENARIOS];
    size_t chosen = 0, stride = TESTING_ASAN && !getenv("POOLD_TORTURE") ? 4 : 1;
    is_recorded = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(count <= MOST_SCENARIOS && is_recorded != MAP_FAILED);
    for (size_t i = 0; i < count; i += stride)
        tests[chosen++] = (struct CMUnitTest){scenarios[i].name, halted_anywhere, testing_setup,
                                              testing_teardown, (void *)&scenarios[i]};
    testing_select(argc, argv);
    return _cmocka_run_group_tests("client crash points", tests, chosen, NULL, NULL) != 0;
}
