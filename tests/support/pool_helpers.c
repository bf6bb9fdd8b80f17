#include "tests/support/pool_helpers.h"

#include <string.h>

char *pool_config(const char *name, const char *mode, size_t slot_size, size_t slots)
{
    return text_of("[pool %s]\nmode = %s\nslot_size = %zu\nslots = %zu\n", name, mode, slot_size,
                   slots);
}

poold_pool *open_pool(poold_client *client, const char *pool)
{
    poold_pool *opened = NULL;
    assert_ok(poold_open(client, pool, &opened));
    return opened;
}

poold_template *frames_template(poold_client *client, const char *name, const char *text)
{
    poold_template *opened = NULL;
    assert_ok(poold_template_define(
        client, name,
        TEMPLATE(.pool_name = "frames", .bytes = text, .length = strlen(text), .replace = 1)));
    assert_ok(poold_template_open(client, name, &opened));
    return opened;
}

json_t *report_template(const struct daemon *daemon, const char *name)
{
    json_t *templates = value_array(report(daemon, "stats", NULL), "templates");
    return value_only(value_select(templates, "name", name));
}

int64_t frames_count_state(const struct daemon *daemon, const char *state)
{
    return json_integer_value(
        value_find(report_pool(daemon, "frames"), text_of("states.%s", state)));
}

poold_slot frames_await_slot(struct user user)
{
    poold_slot slot;
    assert_ok(poold_acquire(user.pool, &slot, AWAIT_MS));
    return slot;
}

void assert_none_free(struct user user)
{
    poold_slot slot;
    assert_error(poold_acquire(user.pool, &slot, 0), POOLD_E_EXHAUSTED);
}

void await_deadlines(const struct daemon *daemon, int ms)
{
    struct user user = {.client = daemon_connect(daemon, "clock")};
    poold_pool_definition definition = {.size = sizeof definition, .slot_size = 1, .slots = 1};
    assert_ok(poold_open_or_create(user.client, "clock", &definition, &user.pool));
    assert_ok(poold_release_after(user.client, frames_await_slot(user).handle, ms));
    assert_ok(poold_release(user.client, frames_await_slot(user).handle));
    poold_disconnect(user.client);
}

static int64_t slots_in_use(const struct daemon *daemon)
{
    json_t *pools = value_array(report(daemon, "stats", NULL), "pools");
    int64_t total = 0;
    for (size_t i = 0; i < json_array_size(pools); i++)
        total += value_int(json_array_get(pools, i), "in_use");
    return total;
}

void finish_all_free(struct daemon *daemon, poold_client *client)
{
    poold_disconnect(client);
    AWAIT(slots_in_use(daemon) == 0);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}
