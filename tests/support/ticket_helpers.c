#include "tests/support/ticket_helpers.h"

poold_handle ticket_offer(struct user user, int fill)
{
    poold_handle ticket = 0;
    assert_ok(poold_offer(user.client, frames_take(user, fill).handle, FRAME_SIZE, &ticket));
    return ticket;
}

poold_slot ticket_claim(poold_client *client, poold_handle ticket)
{
    poold_slot slot;
    assert_ok(poold_claim(client, ticket, &slot));
    return slot;
}

json_t *ticket_named(poold_handle ticket)
{
    return value_of("{s:o}", "ticket", wire_handle(ticket));
}

json_t *ticket_stats(const struct daemon *daemon)
{
    json_t *stats = report_pool(daemon, "frames");
    json_t *states = value_find(stats, "states");
    int64_t total = 0;
    for (void *at = json_object_iter(states); at; at = json_object_iter_next(states, at))
        total += json_integer_value(json_object_iter_value(at));
    assert_int_at(stats, "slots", total);
    assert_int_at(stats, "in_use", total - value_int(states, "idle"));
    return stats;
}

struct claimant {
    const struct daemon *daemon;
    const char *name;
    poold_handle ticket;
};

static poold_site holder_site = {"somewhere/claimant.c", "hold", 55, 0};

const char *ticket_holder_site(void)
{
    return "claimant.c:55";
}

static void hold(struct child *parent, void *context)
{
    const struct claimant *claimant = context;
    poold_client *client = daemon_connect(claimant->daemon, claimant->name);
    poold_slot slot;
    assert_ok(poold_claim_at(client, claimant->ticket, &slot, &holder_site));
    child_post(parent, 0);

    assert_filled(&slot, (int)child_take(parent));
    assert_ok(poold_release(client, slot.handle));
    poold_disconnect(client);
}

struct child *ticket_holder(const struct daemon *daemon, const char *name, poold_handle ticket)
{
    struct child *holder = child_start(hold, &(struct claimant){daemon, name, ticket});
    child_take(holder);
    return holder;
}

void ticket_holder_finish(struct child *holder, int fill)
{
    child_post(holder, (uint64_t)fill);
    child_join(holder);
}
