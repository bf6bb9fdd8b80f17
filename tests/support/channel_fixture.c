#include "tests/support/channel_fixture.h"

#include <string.h>
#include <sys/mman.h>

const char *route_mode(const char *route)
{
    return strstr(route, "direct") ? "direct" : "brokered";
}

struct channel_fixture channel_fixture_start(const char *route, size_t slots, const char *more)
{
    return (struct channel_fixture){frames_start(route_mode(route), slots, more), route};
}

json_t *channel_report(struct channel_fixture fixture)
{
    json_t *named = value_of("{s:s}", "channel", "line");
    return value_only(value_array(report(fixture.daemon, "channels", named), "channels"));
}

int64_t channel_stat(struct channel_fixture fixture, const char *path)
{
    return value_int(channel_report(fixture), path);
}

size_t count_channels(struct channel_fixture fixture)
{
    return value_length(report(fixture.daemon, "channels", NULL), "channels");
}

int64_t channel_purge(struct channel_fixture fixture)
{
    return value_int(report(fixture.daemon, "purge", value_of("{s:s}", "channel", "line")),
                     "purged");
}

void channel_fixture_finish(struct channel_fixture fixture)
{
    finish_all_free(fixture.daemon, NULL);
}

static json_t *opening(const char *role, const poold_channel_options *options)
{
    static const char *const modes[] = {NULL, "queue", "broadcast", "service"};
    static const char *const policies[] = {NULL, "wait", "fail", "drop_oldest"};
    json_t *arguments = value_of(
        "{s:s,s:s,s:s?,s:s?,s:s?,s:b,s:b,s:b,s:i}", "channel", "line", "role", role, "mode",
        modes[options->mode], "when_full", policies[options->when_full], "type", options->type,
        "ephemeral", options->ephemeral, "report_no_sender", options->report_no_sender,
        "timestamps", options->timestamps, "history", (int)options->history);
    if (options->depth)
        json_object_set_new(arguments, "depth", json_integer((json_int_t)options->depth));
    if (options->max_held)
        json_object_set_new(arguments, "max_held", json_integer((json_int_t)options->max_held));
    return arguments;
}

static struct endpoint endpoint_open(struct channel_fixture fixture, int role,
                                     const poold_channel_options *options)
{
    const char *name = role == POOLD_SEND ? "sender" : "receiver";
    struct endpoint end = {0};
    if (!strstr(fixture.route, text_of("plain %s", name))) {
        end.user = frames_open(fixture.daemon, name);
        assert_ok(poold_channel_open_with(end.user.client, "line", role, options, &end.channel));
        return end;
    }
    end.session = frames_session(fixture.daemon, name);
    end.base = session_map(end.session);
    json_t *arguments = opening(role == POOLD_SEND ? "send" : "recv",
                                options ? options : CHANNEL_OPTIONS(.mode = 0));
    end.endpoint = value_int(wire_call(end.session.wire, "channel_open", arguments), "endpoint");
    return end;
}

struct endpoint sender_open(struct channel_fixture fixture, const poold_channel_options *options)
{
    return endpoint_open(fixture, POOLD_SEND, options);
}

struct endpoint receiver_open(struct channel_fixture fixture, const poold_channel_options *options)
{
    return endpoint_open(fixture, POOLD_RECV, options);
}

void endpoint_close(struct endpoint *end)
{
    poold_channel_close(end->channel);
    poold_disconnect(end->user.client);
    if (end->base) {
        wire_call(end->session.wire, "channel_close", endpoint_named(end, NULL));
        wire_call(end->session.wire, "goodbye", NULL);
        munmap(end->base, (size_t)value_int(end->session.opened, "map_size"));
        wire_close(end->session.wire);
    }
    *end = (struct endpoint){0};
}

static size_t length_for(uint64_t number)
{
    return 16 + number % 41;
}

static unsigned char byte_for(uint64_t number, size_t at)
{
    return (unsigned char)((number + 1) * UINT64_C(0x9e3779b97f4a7c15) >> at % 8 * 8);
}

void number_write(poold_slot *slot, uint64_t number)
{
    slot->tag = number;
    slot->size = length_for(number);
    for (size_t at = 0; at < slot->size; at++)
        ((unsigned char *)slot->data)[at] = byte_for(number, at);
}

uint64_t number_read(const poold_slot *slot)
{
    assert_int_equal(slot->size, length_for(slot->tag));
    for (size_t at = 0; at < slot->size; at++)
        if (((const unsigned char *)slot->data)[at] != byte_for(slot->tag, at))
            FAIL("byte %zu of slot number %#llx has changed", at, (unsigned long long)slot->tag);
    return slot->tag;
}

json_t *endpoint_named(const struct endpoint *end, json_t *more)
{
    json_t *arguments = more ? more : value_of("{}");
    json_object_set_new(arguments, "endpoint", json_integer(end->endpoint));
    return arguments;
}

static int ask(struct endpoint *end, const char *method, json_t *arguments, json_t **result)
{
    static const struct {
        const char *code;
        int error;
    } errors[] = {{"timeout", POOLD_E_TIMEOUT},
                  {"full", POOLD_E_FULL},
                  {"no_sender", POOLD_E_NO_SENDER},
                  {"quota", POOLD_E_QUOTA}};
    wire_request(end->session.wire, method, endpoint_named(end, arguments));
    json_t *reply = wire_receive(end->session.wire);
    *result = json_array_get(reply, 3);
    if (json_is_object(*result))
        return 0;
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (strcmp(value_text(reply, "2.code"), errors[i].code) == 0)
            return errors[i].error;
    FAIL("%s: %s", method, value_dump(reply));
}

static poold_slot first_slot(const struct endpoint *end, const json_t *result)
{
    return (poold_slot){.handle = (poold_handle)value_int(result, "slots.0.handle"),
                        .data = end->base + value_int(result, "slots.0.offset")};
}

static int send_plainly(struct endpoint *end, const poold_slot *slot, int timeout_ms)
{
    json_t *result = NULL;
    return ask(end, "send",
               value_of("{s:o,s:i,s:o,s:i}", "handle", wire_handle(slot->handle), "length",
                        (int)slot->size, "tag", wire_handle(slot->tag), "timeout_ms", timeout_ms),
               &result);
}

int endpoint_send(struct endpoint *end, uint64_t number, int timeout_ms)
{
    poold_slot slot;
    if (end->channel) {
        slot = frames_await_slot(end->user);
    } else {
        json_t *wanted = value_of("{s:s,s:i}", "pool", "frames", "timeout_ms", AWAIT_MS);
        slot = first_slot(end, wire_call(end->session.wire, "acquire", wanted));
    }
    number_write(&slot, number);
    int error = end->channel ? poold_send_slot(end->channel, &slot, timeout_ms)
                             : send_plainly(end, &slot, timeout_ms);
    if (error) {
        number_read(&slot);
        endpoint_release(end, &slot);
    }
    return error;
}

int endpoint_recv(struct endpoint *end, poold_slot *slot, int timeout_ms)
{
    if (end->channel)
        return poold_recv(end->channel, slot, timeout_ms);
    json_t *result = NULL;
    int error = ask(end, "recv", value_of("{s:i}", "timeout_ms", timeout_ms), &result);
    if (error)
        return error;
    assert_length_at(result, "slots", 1);
    *slot = first_slot(end, result);
    slot->size = (size_t)value_int(result, "slots.0.size");
    slot->tag = (uint64_t)value_int(result, "slots.0.tag");
    end->dropped = value_int(result, "dropped");
    return 0;
}

void endpoint_release(struct endpoint *end, const poold_slot *slot)
{
    if (end->channel)
        assert_ok(poold_release(end->user.client, slot->handle));
    else
        wire_call(end->session.wire, "release", handle_named(slot->handle));
}

int64_t endpoint_dropped(const struct endpoint *end)
{
    return end->channel ? (int64_t)poold_channel_dropped(end->channel) : end->dropped;
}

void endpoint_send_run(struct endpoint *end, uint64_t first, uint64_t count)
{
    for (uint64_t number = first; number < first + count; number++)
        assert_ok(endpoint_send(end, number, 0));
}

void endpoint_expect_run(struct endpoint *end, uint64_t first, uint64_t count)
{
    for (uint64_t number = first; number < first + count; number++) {
        poold_slot slot = {0};
        assert_ok(endpoint_recv(end, &slot, 0));
        assert_int_equal(number_read(&slot), number);
        endpoint_release(end, &slot);
    }
}
