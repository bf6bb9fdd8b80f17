#include "tests/support/stage.h"

#include "tests/support/cache_helpers.h"
#include "tests/support/circuit_helpers.h"

static int lines[STAGE_STEPS];

poold_channel *stage_open_queue(struct user user, const char *name, int role)
{
    poold_channel *channel = NULL;
    const poold_channel_options *options = CHANNEL_OPTIONS(.depth = STAGE_DEPTH, .ephemeral = 1);
    if (name)
        assert_ok(poold_channel_open_with(user.client, name, role, options, &channel));
    return channel;
}

struct stage stage_open(struct user user, const char *in, const char *out)
{
    return (struct stage){user, .in = stage_open_queue(user, in, POOLD_RECV),
                          .out = stage_open_queue(user, out, POOLD_SEND)};
}

int stage_call(struct stage *stage, enum stage_step step)
{
    switch (step) {
    case STAGE_RECEIVE:
        return lines[step] = __LINE__, poold_recv(stage->in, &stage->slot, 0);
    case STAGE_RELEASE:
        return lines[step] = __LINE__, poold_release(stage->user.client, stage->slot.handle);
    case STAGE_ACQUIRE:
        return lines[step] = __LINE__, poold_acquire(stage->user.pool, &stage->slot, 0);
    default:
        return lines[STAGE_SEND] = __LINE__, poold_send_slot(stage->out, &stage->slot, 0);
    }
}

const char *stage_site(enum stage_step step)
{
    return site_text(__FILE__, lines[step]);
}

void stage_step(struct stage *stage, enum stage_step step)
{
    assert_ok(stage_call(stage, step));
    if (step == STAGE_RECEIVE)
        assert_int_equal(number_read(&stage->slot), stage->received++);
    if (step == STAGE_ACQUIRE) {
        assert_true(stage->slot.size >= FRAME_SIZE && stage->slot.tag == 0);
        number_write(&stage->slot, stage->sent);
    }
    stage->sent += step == STAGE_SEND;
}

void stage_refuse_one_way(const struct stage *stage)
{
    if (!circuit_is_two_way(stage->user.pool) && cache_has(stage->user, stage->slot.handle))
        assert_ok(poold_resolve(stage->user.client, stage->slot.handle, &(poold_slot){0}));
}

void stage_repeat(struct stage *stage, enum stage_step first, enum stage_step last, size_t times)
{
    for (; times; times--)
        for (enum stage_step step = first; step <= last; step++)
            stage_step(stage, step);
}

void stage_pass_on(struct stage *stage, size_t times)
{
    stage_repeat(stage, STAGE_RECEIVE, STAGE_SEND, times);
}
