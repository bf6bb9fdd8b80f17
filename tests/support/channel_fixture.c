#include "tests/support/channel_fixture.h"

#include <string.h>
#include <sys/mman.h>

const char *route_mode(const char *route)
{
    return strstr(route, "direct") ? "direct" : "brokered";
}

struct line line_start(const char *route, size_t slots, const char *more)
{
    return (struct line){frames_start(route_mode(route), slots, more), route};
}

json_t *line_report(struct line line)
{
    json_t *named = value_of("{s:s}", "channel", "line");
    return value_only(value_array(report(line.daemon, "channels", named), "channels"));
}

int64_t line_stat(struct line line, const char *path)
{
    return value_int(line_report(line), path);
}

size_t line_count_channels(struct line line)
{
    return value_length(report(line.daemon, "channels", NULL), "channels");
}

int64_t line_purge(struct line line)
{
    return value_int(report(line.daemon, "purge", value_of("{s:s}", "channel", "line")), "purged");
}

void line_finish(struct line line)
{
    life_finish(line.daemon, NULL);
}

static json_t *opening(const char *role, const poold_channel_options *how)
{
    static const char *const modes[] = {NULL, "queue", "broadcast"};
    static const char *const policies[] = {NULL, "wait", "fail", "drop_oldest"};
    return value_of("{s:s,s:s,s:s?,s:s?,s:o?,s:b,s:b}", "channel", "line", "role", role, "mode",
                    modes[how->mode], "when_full", policies[how->when_full], "depth",
                    how->depth ? json_integer((json_int_t)how->depth) : NULL, "ephemeral",
                    how->ephemeral, "report_no_sender", how->report_no_sender);
}

static struct end end_open(struct line line, int role, const poold_channel_options *how)
{
    const char *name = role == POOLD_SEND ? "sender" : "receiver";
    struct end end = {0};
    if (!strstr(line.route, text_of("plain %s", name))) {
        end.user = frames_open(line.daemon, name);
        assert_ok(poold_channel_open_with(end.user.client, "line", role, how, &end.channel));
        return end;
    }
    end.session = frames_session(line.daemon, name);
    end.base = session_map(end.session);
    json_t *arguments = opening(role == POOLD_SEND ? "send" : "recv", how ? how : HOW(.mode = 0));
    end.endpoint = value_int(wire_call(end.session.wire, "channel_open", arguments), "endpoint");
    return end;
}

struct end line_sender(struct line line, const poold_channel_options *how)
{
    return end_open(line, POOLD_SEND, how);
}

struct end line_receiver(struct line line, const poold_channel_options *how)
{
    return end_open(line, POOLD_RECV, how);
}

void end_leave(struct end *end)
{
    poold_channel_close(end->channel);
    poold_disconnect(end->user.client);
    if (end->base) {
        wire_call(end->session.wire, "channel_close", end_named(end, NULL));
        wire_call(end->session.wire, "goodbye", NULL);
        munmap(end->base, (size_t)value_int(end->session.opened, "map_size"));
        wire_close(end->session.wire);
    }
    *end = (struct end){0};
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

json_t *end_named(const struct end *end, json_t *more)
{
    json_t *arguments = more ? more : value_of("{}");
    json_object_set_new(arguments, "endpoint", json_integer(end->endpoint));
    return arguments;
}

static int ask(struct end *end, const char *method, json_t *arguments, json_t **result)
{
    static const struct {
        const char *code;
        int error;
    } errors[] = {
        {"timeout", POOLD_E_TIMEOUT}, {"full", POOLD_E_FULL}, {"no_sender", POOLD_E_NO_SENDER}};
    wire_request(end->session.wire, method, end_named(end, arguments));
    json_t *reply = wire_receive(end->session.wire);
    *result = json_array_get(reply, 3);
    if (json_is_object(*result))
        return 0;
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (strcmp(value_text(reply, "2.code"), errors[i].code) == 0)
            return errors[i].error;
    FAIL("%s: %s", method, value_dump(reply));
}

static poold_slot first_slot(const struct end *end, const json_t *result)
{
    return (poold_slot){.handle = (poold_handle)value_int(result, "slots.0.handle"),
                        .data = end->base + value_int(result, "slots.0.offset")};
}

static int send_plainly(struct end *end, const poold_slot *slot, int timeout_ms)
{
    json_t *result = NULL;
    return ask(end, "send",
               value_of("{s:o,s:i,s:o,s:i}", "handle", wire_handle(slot->handle), "length",
                        (int)slot->size, "tag", wire_handle(slot->tag), "timeout_ms", timeout_ms),
               &result);
}

int end_send(struct end *end, uint64_t number, int timeout_ms)
{
    poold_slot slot;
    if (end->channel) {
        slot = life_wait(end->user);
    } else {
        json_t *wanted = value_of("{s:s,s:i}", "pool", "frames", "timeout_ms", AWAIT_MS);
        slot = first_slot(end, wire_call(end->session.wire, "acquire", wanted));
    }
    number_write(&slot, number);
    int error = end->channel ? poold_send_slot(end->channel, &slot, timeout_ms)
                             : send_plainly(end, &slot, timeout_ms);
    if (error) {
        number_read(&slot);
        end_release(end, &slot);
    }
    return error;
}

int end_recv(struct end *end, poold_slot *slot, int timeout_ms)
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

void end_release(struct end *end, const poold_slot *slot)
{
    if (end->channel)
        assert_ok(poold_release(end->user.client, slot->handle));
    else
        wire_call(end->session.wire, "release", handle_named(slot->handle));
}

int64_t end_dropped(const struct end *end)
{
    return end->channel ? (int64_t)poold_channel_dropped(end->channel) : end->dropped;
}

void end_send_run(struct end *end, uint64_t first, uint64_t count)
{
    for (uint64_t number = first; number < first + count; number++)
        assert_ok(end_send(end, number, 0));
}

void end_expect_run(struct end *end, uint64_t first, uint64_t count)
{
    for (uint64_t number = first; number < first + count; number++) {
        poold_slot slot = {0};
        assert_ok(end_recv(end, &slot, 0));
        assert_int_equal(number_read(&slot), number);
        end_release(end, &slot);
    }
}
