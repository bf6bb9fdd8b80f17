#include "tests/support/wire.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/await.h"

#define UNSIGNED_KEY "$unsigned"
#define BYTES_KEY "$bytes"
#define READ_BYTES 4096

json_t *wire_handle(uint64_t handle)
{
    return json_pack("{s:I}", UNSIGNED_KEY, (json_int_t)handle);
}

json_t *wire_bytes(const char *text)
{
    return json_pack("{s:s}", BYTES_KEY, text);
}

static void encode_text(msgpack_packer *packer, const char *text, size_t size)
{
    msgpack_pack_str(packer, size);
    msgpack_pack_str_body(packer, text, size);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void encode(msgpack_packer *packer, json_t *value)
{
    if (json_object_get(value, UNSIGNED_KEY)) {
        msgpack_pack_uint64(packer, (uint64_t)value_int(value, UNSIGNED_KEY));
    } else if (json_object_get(value, BYTES_KEY)) {
        const char *text = value_text(value, BYTES_KEY);
        msgpack_pack_bin_with_body(packer, text, strlen(text));
    } else if (json_is_object(value)) {
        msgpack_pack_map(packer, json_object_size(value));
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            encode_text(packer, json_object_iter_key(at), strlen(json_object_iter_key(at)));
            encode(packer, json_object_iter_value(at));
        }
    } else if (json_is_array(value)) {
        msgpack_pack_array(packer, json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            encode(packer, json_array_get(value, i));
    } else if (json_is_string(value)) {
        encode_text(packer, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        msgpack_pack_int64(packer, json_integer_value(value));
    } else if (json_is_real(value)) {
        msgpack_pack_double(packer, json_real_value(value));
    } else if (json_is_boolean(value)) {
        (json_is_true(value) ? msgpack_pack_true : msgpack_pack_false)(packer);
    } else {
        msgpack_pack_nil(packer);
    }
}

static json_t *decode_text(const msgpack_object *object)
{
    require(object->type == MSGPACK_OBJECT_STR);
    const msgpack_object_str *text = &object->via.str;
    json_t *value = json_stringn(text->size ? text->ptr : "", text->size);
    if (!value)
        FAIL("the daemon sent text that is not UTF-8: %.*s", (int)text->size, text->ptr);
    return value;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static json_t *decode(const msgpack_object *object)
{
    json_t *value;
    switch (object->type) {
    case MSGPACK_OBJECT_NIL:
        return json_null();
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(object->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return json_integer(object->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return json_real(object->via.f64);
    case MSGPACK_OBJECT_BIN:
        return json_pack("{s:o?}", BYTES_KEY,
                         json_stringn_nocheck(object->via.bin.ptr, object->via.bin.size));
    case MSGPACK_OBJECT_ARRAY:
        value = json_array();
        for (size_t i = 0; i < object->via.array.size; i++)
            json_array_append_new(value, decode(&object->via.array.ptr[i]));
        return value;
    case MSGPACK_OBJECT_MAP:
        value = json_object();
        for (size_t i = 0; i < object->via.map.size; i++) {
            json_t *key = decode_text(&object->via.map.ptr[i].key);
            if (json_object_get(value, json_string_value(key)))
                FAIL("the daemon sent the key \"%s\" twice", json_string_value(key));
            json_object_set_new(value, json_string_value(key), decode(&object->via.map.ptr[i].val));
            json_decref(key);
        }
        return value;
    default:
        return decode_text(object);
    }
}

void wire_close(struct wire *wire)
{
    while (wire->fd_count)
        close(wire_take_fd(wire));
    if (wire->socket >= 0)
        close(wire->socket);
    if (wire->unpacker)
        msgpack_unpacker_free(wire->unpacker);
    *wire = (struct wire){.socket = -1};
}

static void destroy(void *wire)
{
    wire_close(wire);
    free(wire);
}

struct wire *wire_try_connect(const char *path)
{
    struct wire *wire = calloc(1, sizeof *wire);
    require(wire);
    wire->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    testing_defer(destroy, wire);
    require(wire->socket >= 0);

    struct timeval deadline = {.tv_sec = AWAIT_MS / 1000};
    require(setsockopt(wire->socket, SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof deadline) == 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if (connect(wire->socket, (struct sockaddr *)&address, sizeof address) < 0) {
        wire_close(wire);
        return NULL;
    }
    wire->unpacker = msgpack_unpacker_new(READ_BYTES);
    require(wire->unpacker);
    return wire;
}

struct wire *wire_connect(const char *path)
{
    struct wire *wire = wire_try_connect(path);
    require(wire);
    return wire;
}

int wire_take_fd(struct wire *wire)
{
    require(wire->fd_count > 0);
    return wire->fds[--wire->fd_count];
}

bool wire_send_bytes(struct wire *wire, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = send(wire->socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (count < 0 && (errno == EPIPE || errno == ECONNRESET))
            return false;
        require(count > 0);
        done += (size_t)count;
    }
    return true;
}

void wire_send(struct wire *wire, const json_t *message)
{
    msgpack_sbuffer buffer;
    msgpack_packer packer;
    msgpack_sbuffer_init(&buffer);
    msgpack_packer_init(&packer, &buffer, msgpack_sbuffer_write);
    encode(&packer, (json_t *)message);
    /* A failed send is ignored: reading the reply shows that the connection has ended, after any
     * error that the daemon sent first. */
    wire_send_bytes(wire, buffer.data, buffer.size);
    msgpack_sbuffer_destroy(&buffer);
}

uint32_t wire_request(struct wire *wire, const char *method, const json_t *arguments)
{
    wire_send(wire, value_of("[i,I,s,[O*]]", 0, (json_int_t)++wire->last_id, method, arguments));
    return wire->last_id;
}

static bool read_more(struct wire *wire)
{
    require(msgpack_unpacker_reserve_buffer(wire->unpacker, READ_BYTES));
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(WIRE_FDS * sizeof(int))];
    struct msghdr message = {
        .msg_iov = &(struct iovec){msgpack_unpacker_buffer(wire->unpacker), READ_BYTES},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    await_readable(wire->socket);
    ssize_t count = recvmsg(wire->socket, &message, MSG_CMSG_CLOEXEC);
    if (count == 0 || (count < 0 && errno == ECONNRESET))
        return false;
    require(count > 0);
    msgpack_unpacker_buffer_consumed(wire->unpacker, (size_t)count);

    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header) {
        size_t added = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        require(wire->fd_count + added <= WIRE_FDS);
        memcpy(wire->fds + wire->fd_count, CMSG_DATA(header), added * sizeof(int));
        wire->fd_count += added;
    }
    return true;
}

json_t *wire_receive(struct wire *wire)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    msgpack_unpack_return status;
    while ((status = msgpack_unpacker_next(wire->unpacker, &unpacked)) == MSGPACK_UNPACK_CONTINUE)
        if (!read_more(wire))
            return NULL;
    require(status == MSGPACK_UNPACK_SUCCESS);
    json_t *message = value_keep(decode(&unpacked.data));
    msgpack_unpacked_destroy(&unpacked);
    return message;
}

/* A reply is [1, id, error, result], with a map in one of the last two and nil in the other. */
static json_t *receive_reply(struct wire *wire, uint32_t id, bool error)
{
    json_t *reply = wire_receive(wire);
    if (!reply)
        FAIL("the connection ended before the reply to request %u", id);
    json_t *wanted = json_array_get(reply, error ? 2 : 3);
    json_t *other = json_array_get(reply, error ? 3 : 2);
    if (json_array_size(reply) != 4 || value_int(reply, "0") != 1 || value_int(reply, "1") != id ||
        !json_is_object(wanted) || !json_is_null(other))
        FAIL("expected %s for request %u, got %.2000s", error ? "an error" : "a result", id,
             value_dump(reply));
    return wanted;
}

json_t *wire_result(struct wire *wire, uint32_t id)
{
    return receive_reply(wire, id, false);
}

json_t *wire_error(struct wire *wire, uint32_t id)
{
    json_t *error = receive_reply(wire, id, true);
    assert_true(*value_text(error, "message"));
    return error;
}

json_t *wire_call(struct wire *wire, const char *method, const json_t *arguments)
{
    return wire_result(wire, wire_request(wire, method, arguments));
}

json_t *wire_refused(struct wire *wire, const char *method, const json_t *arguments)
{
    return wire_error(wire, wire_request(wire, method, arguments));
}

struct wire *wire_resume(const char *path, const char *token, json_t *unanswered)
{
    struct wire *wire = wire_connect(path);
    wire_send(wire, value_of("[i, i, s, [{s:s, s:O}]]", 0, 0, "resume", "token", token,
                             "unanswered", unanswered));
    return wire;
}
