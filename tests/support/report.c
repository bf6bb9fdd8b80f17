#include "tests/support/report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tests/support/testing.h"

int report_try(poold_client *client, const char *method, const json_t *arguments, json_t **result)
{
    poold_request *request = poold_request_new(method);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)arguments, key, value)
    {
        if (json_is_string(value))
            poold_request_set_text(request, key, json_string_value(value));
        else if (json_is_integer(value))
            poold_request_set_int(request, key, json_integer_value(value));
        else
            poold_request_set_bool(request, key, json_is_true(value));
    }
    char *text = NULL;
    int wait_ms = (int)json_integer_value(json_object_get(arguments, "wait_ms"));
    int error = poold_request_run(client, request, wait_ms, &text);
    if (!error && result)
        *result = value_parse(text);
    free(text);
    return error;
}

json_t *report(const struct daemon *daemon, const char *method, const json_t *arguments)
{
    poold_client *client = daemon_connect(daemon, "reporter");
    json_t *result = NULL;
    assert_ok(report_try(client, method, arguments, &result));
    poold_disconnect(client);
    return result;
}

json_t *report_pool(const struct daemon *daemon, const char *pool)
{
    json_t *stats = report(daemon, "stats", value_of("{s:s}", "pool", pool));
    return value_only(value_array(stats, "pools"));
}

int64_t report_stat(const struct daemon *daemon, const char *pool, const char *path)
{
    return value_int(report_pool(daemon, pool), path);
}

int64_t report_count(const struct daemon *daemon, const char *event)
{
    return json_integer_value(
        value_find(report(daemon, "stats", NULL), text_of("events.%s", event)));
}

json_t *report_events(const struct daemon *daemon, const char *event)
{
    json_t *events = value_keep(json_array());
    json_t *arguments = value_of("{s:s*}", "event", event);
    for (;;) {
        json_t *page = report(daemon, "audit", arguments);
        json_array_extend(events, value_array(page, "events"));
        if (!value_bool(page, "more"))
            return events;
        json_object_set(arguments, "after", value_find(page, "next"));
    }
}

json_t *report_inspect(const struct daemon *daemon, poold_handle handle)
{
    poold_client *client = daemon_connect(daemon, "reporter");
    poold_request *request = poold_request_new("inspect");
    poold_request_set_handle(request, "handle", handle);
    char *text = NULL;
    assert_ok(poold_request_run(client, request, 0, &text));
    poold_disconnect(client);
    return value_parse(testing_defer(free, text));
}

char *handle_text(poold_handle handle)
{
    return text_of("%" PRIu64, handle);
}

void assert_ledgers_sound(const struct daemon *daemon)
{
    json_t *check = report(daemon, "check", NULL);
    assert_length_at(check, "problems", 0);
    assert_bool_at(check, "ok", true);
}
