/* A direct client is single-stepped through one hand-off and halted after instruction N. It is then
 * killed at once, or killed or resumed after others have overtaken it. Nothing may arrive twice,
 * nobody may be stuck, and every slot must come back.
 *
 * A spread of N is tried; with POOLD_TORTURE set, every N with every fate. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/channel_scene.h"

#define SPREAD (TESTING_ASAN ? 3 : 12)
#define SLOTS 16
#define TICKETS 2

/* The slots' numbers, in the order in which their sends begin. */
enum {
    FIRST = 1,
    SECOND,
    VICTIMS,
    LAST,
    NUMBERS
};

enum fate {
    KILLED,
    OVERTAKEN_AND_KILLED,
    OVERTAKEN_AND_RESUMED,
    FATES
};

struct act {
    const char *name;
    int role; /* 0: it uses tickets */
    int mode, when_full;
    void (*step)(struct end *victim, poold_slot *slot);
    const char *config;
    bool is_warm; /* it has made the same calls before, and so takes the fast path */
};

/* Shared with the victim. */
static struct stage {
    const struct act *act;
    struct line line;
    struct end sender, witnesses[2];
    atomic_bool is_done;
    poold_handle tickets[TICKETS];
    int by_victim[NUMBERS], by_witness[2][NUMBERS];
} * stage;

static void step_send(struct end *victim, poold_slot *slot)
{
    assert_ok(poold_send_slot(victim->channel, slot, 0));
}

static void consume(struct end *victim, poold_slot *slot, int error, int excuse)
{
    if (error == excuse)
        return;
    assert_ok(error);
    stage->by_victim[slot->tag % NUMBERS]++;
    assert_ok(poold_release(victim->user.client, slot->handle));
}

static void step_recv(struct end *victim, poold_slot *slot)
{
    consume(victim, slot, poold_recv(victim->channel, slot, 0), POOLD_E_TIMEOUT);
}

static void step_claim(struct end *victim, poold_slot *slot)
{
    consume(victim, slot, poold_claim(victim->user.client, stage->tickets[0], slot), POOLD_E_STALE);
}

static void step_offer(struct end *victim, poold_slot *slot)
{
    assert_ok(poold_offer_slot(victim->user.client, slot, stage->tickets));
}

static void step_share(struct end *victim, poold_slot *slot)
{
    assert_ok(poold_share(victim->user.client, slot, stage->tickets, TICKETS));
    assert_ok(poold_release(victim->user.client, slot->handle));
}

static const struct act acts[] = {
    {"queue send", POOLD_SEND, POOLD_QUEUE, POOLD_FULL_WAIT, step_send, .config = ""},
    {"queue recv", POOLD_RECV, POOLD_QUEUE, POOLD_FULL_WAIT, step_recv, .config = ""},
    {"dropping send", POOLD_SEND, POOLD_QUEUE, POOLD_FULL_DROP_OLDEST, step_send, .config = ""},
    {"dropping recv", POOLD_RECV, POOLD_QUEUE, POOLD_FULL_DROP_OLDEST, step_recv, .config = ""},
    {"broadcast send", POOLD_SEND, POOLD_BROADCAST, POOLD_FULL_DROP_OLDEST, step_send,
     .config = ""},
    {"broadcast recv", POOLD_RECV, POOLD_BROADCAST, POOLD_FULL_DROP_OLDEST, step_recv,
     .config = ""},
    {"fast send", POOLD_SEND, POOLD_QUEUE, POOLD_FULL_WAIT, step_send, "", true},
    {"fast recv", POOLD_RECV, POOLD_QUEUE, POOLD_FULL_WAIT, step_recv, "", true},
    {"offer", .step = step_offer, .config = "offer_ttl = 40ms"},
    {"claim", .step = step_claim, .config = ""},
    {"share", .step = step_share, .config = "offer_ttl = 40ms"},
};

static const poold_channel_options *options_for(int when_full)
{
    static poold_channel_options how;
    how = *HOW(.mode = stage->act->mode, .when_full = when_full,
               .depth = when_full == POOLD_FULL_WAIT ? 4 : 2);
    return &how;
}

static void warm_up(struct user user)
{
    struct end out = {.user = user}, in = {.user = user};
    const poold_channel_options *how = HOW(.ephemeral = 1);
    poold_slot slot = frames_take(user, 0);
    assert_ok(poold_channel_open_with(user.client, "practice", POOLD_SEND, how, &out.channel));
    assert_ok(poold_channel_open_with(user.client, "practice", POOLD_RECV, how, &in.channel));
    step_send(&out, &slot);
    step_recv(&in, &slot); /* its tag is 0, which is no slot's number */
    poold_channel_close(out.channel);
    poold_channel_close(in.channel);
}

static void play_victim(struct child *parent, void *context)
{
    (void)context;
    const struct act *act = stage->act;
    struct end victim = {.user = frames_open(stage->line.daemon, "victim")};
    if (act->role)
        assert_ok(poold_channel_open_with(victim.user.client, "line", act->role,
                                          options_for(act->when_full), &victim.channel));
    frames_cycle(victim.user); /* a thread's first call may allocate */
    if (act->is_warm)
        warm_up(victim.user);
    poold_slot slot = {0};
    if (act->role != POOLD_RECV && act->step != step_claim) {
        slot = frames_take(victim.user, 0);
        number_write(&slot, VICTIMS);
    }
    child_post(parent, ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
    raise(SIGSTOP);
    act->step(&victim, &slot);
    stage->is_done = true;
    child_linger();
}

static void await_trap(const struct child *victim, int expected)
{
    int status = 0;
    require(waitpid(victim->pid, &status, 0) == victim->pid);
    assert_true(WIFSTOPPED(status));
    assert_int_equal(WSTOPSIG(status), expected);
}

static size_t witness_count(void)
{
    return stage->act->mode == POOLD_BROADCAST ? 2 : stage->act->role != 0;
}

static void drain_channel(void)
{
    poold_slot slot;
    for (size_t i = 0; i < witness_count(); i++) {
        while (end_recv(&stage->witnesses[i], &slot, 0) == 0) {
            uint64_t number = number_read(&slot);
            assert_in_range(number, FIRST, LAST);
            assert_true(number != FIRST || !stage->by_witness[i][SECOND]);
            stage->by_witness[i][number]++;
            end_release(&stage->witnesses[i], &slot);
        }
    }
}

static void claim_tickets(void)
{
    poold_slot slot;
    for (size_t i = 0; i < TICKETS; i++) {
        if (stage->tickets[i] &&
            !poold_claim(stage->sender.user.client, stage->tickets[i], &slot)) {
            stage->by_witness[i][number_read(&slot) % NUMBERS]++;
            end_release(&stage->sender, &slot);
        }
    }
}

static void set_the_stage(void)
{
    if (stage->act->role) {
        end_send_run(&stage->sender, FIRST, 2);
    } else if (stage->act->step == step_claim) {
        poold_slot slot = frames_take(stage->sender.user, 0);
        number_write(&slot, FIRST);
        assert_ok(poold_offer_slot(stage->sender.user.client, &slot, stage->tickets));
    }
}

static void overtake(void)
{
    if (stage->act->role)
        end_send_run(&stage->sender, LAST, 1);
    drain_channel();
    claim_tickets();
}

/* Witness 0 has the act's policy, and witness 1, of a broadcast, waits. */
static void judge(size_t witness, bool is_done)
{
    const struct act *act = stage->act;
    bool competes = act->mode != POOLD_BROADCAST && witness == 0;
    bool is_lossless = witness == 1 || act->when_full == POOLD_FULL_WAIT;
    int got[NUMBERS];
    for (int number = FIRST; number < NUMBERS; number++) {
        got[number] = stage->by_witness[witness][number] + competes * stage->by_victim[number];
        assert_in_range(got[number], 0, 1);
    }
    if (act->step == step_claim && competes && is_done)
        assert_int_equal(got[FIRST], 1);
    if (witness >= witness_count())
        return;
    assert_int_equal(got[LAST], 1);
    if (is_lossless) {
        assert_true(got[SECOND] &&
                    (got[FIRST] || (competes && act->role == POOLD_RECV && !is_done)));
        assert_true(got[VICTIMS] || act->role == POOLD_RECV || !is_done);
    }
}

/* Returns how many steps it took, which is less than `steps` if the act was over by then. */
static long trial(long steps, enum fate fate)
{
    memset(stage->tickets, 0, sizeof stage->tickets);
    memset(stage->by_victim, 0, sizeof stage->by_victim);
    memset(stage->by_witness, 0, sizeof stage->by_witness);
    stage->is_done = false;
    struct child *victim = child_start(play_victim, NULL);
    if (!child_take(victim)) {
        child_kill(victim);
        return -1;
    }
    await_trap(victim, SIGSTOP);
    set_the_stage();
    long taken = 0;
    for (; taken < steps && !stage->is_done; taken++) {
        require(ptrace(PTRACE_SINGLESTEP, victim->pid, NULL, NULL) == 0);
        await_trap(victim, SIGTRAP);
    }
    if (fate != KILLED)
        overtake();
    if (fate == OVERTAKEN_AND_RESUMED) {
        require(ptrace(PTRACE_DETACH, victim->pid, NULL, NULL) == 0);
        AWAIT(stage->is_done);
    }
    child_kill(victim);
    AWAIT(value_length(report(stage->line.daemon, "clients", NULL), "clients") ==
          1 + witness_count());
    if (fate == KILLED)
        overtake();
    drain_channel();
    claim_tickets();
    judge(0, stage->is_done);
    judge(1, stage->is_done);
    AWAIT(frames_stat(stage->line.daemon, "in_use") == 0);
    AWAIT(frames_stat(stage->line.daemon, "references") == 0);
    assert_ledgers_sound(stage->line.daemon);
    return taken;
}

static void stage_open(const char *name)
{
    stage = mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(stage != MAP_FAILED);
    for (stage->act = acts; strcmp(stage->act->name, name) != 0;)
        stage->act++;
    stage->line = line_start("direct", SLOTS, stage->act->config);
    stage->sender = line_sender(stage->line, HOW(.mode = stage->act->mode));
    for (size_t i = 0; i < witness_count(); i++)
        stage->witnesses[i] =
            line_receiver(stage->line, options_for(i ? POOLD_FULL_WAIT : stage->act->when_full));
}

static void halted_at_any_instruction(void **state)
{
    bool is_torture = getenv("POOLD_TORTURE") != NULL;
    stage_open(*state);
    long length = trial(INT32_MAX, KILLED);
    long stride = is_torture ? 1 : length / SPREAD + 1;
    if (is_torture)
        print_message("%ld instructions\n", length);
    for (long steps = stride / 2; steps < length; steps += stride) {
        alarm(AWAIT_MS * 4 / 1000); /* the watchdog is for each trial */
        for (int fate = 0; fate < FATES; fate++)
            if (is_torture || steps / stride % FATES == fate)
                trial(steps, (enum fate)fate);
    }
    end_leave(&stage->sender);
    for (size_t i = 0; i < witness_count(); i++)
        end_leave(&stage->witnesses[i]);
    assert_frames_drain(stage->line.daemon, SLOTS);
    line_finish(stage->line);
    munmap(stage, sizeof *stage);
    if (length < 0)
        skip();
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(halted_at_any_instruction, "queue send"),
        TEST_WITH(halted_at_any_instruction, "queue recv"),
        TEST_WITH(halted_at_any_instruction, "dropping send"),
        TEST_WITH(halted_at_any_instruction, "dropping recv"),
        TEST_WITH(halted_at_any_instruction, "broadcast send"),
        TEST_WITH(halted_at_any_instruction, "broadcast recv"),
        TEST_WITH(halted_at_any_instruction, "fast send"),
        TEST_WITH(halted_at_any_instruction, "fast recv"),
        TEST_WITH(halted_at_any_instruction, "offer"),
        TEST_WITH(halted_at_any_instruction, "claim"),
        TEST_WITH(halted_at_any_instruction, "share"),
    };
    return RUN_TESTS(tests, argc, argv);
}
