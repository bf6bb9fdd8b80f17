#include "daemon/net/reply.h"

#include "proto/base/text.h"
#include "proto/wire/errors.h"
#include "proto/wire/frame.h"
#include "proto/wire/reader.h"

#define KEY_SIZE 64

static void begin_envelope(struct writer *reply, uint32_t id)
{
    writer_init(reply);
    put_array(reply, NULL);
    put_uint(reply, NULL, 1);
    put_uint(reply, NULL, id);
}

void reply_begin(struct writer *reply, uint32_t id)
{
    begin_envelope(reply, id);
    put_nil(reply, NULL);
    put_map(reply, NULL);
}

void reply_finish(struct writer *reply)
{
    put_end(reply);
    put_end(reply);
}

void reply_error(struct writer *reply, uint32_t id, int code, const char *message,
                 const struct fields *more)
{
    char clean[sizeof(struct failure)];
    begin_envelope(reply, id);
    put_map(reply, NULL);
    put_text(reply, "code", error_code(code));
    put_text(reply, "message", text_clean(clean, sizeof clean, message));
    put_fields(reply, more);
    put_end(reply);
    put_nil(reply, NULL);
    put_end(reply);
}

static bool is_container(const msgpack_object *object)
{
    return object->type == MSGPACK_OBJECT_ARRAY || object->type == MSGPACK_OBJECT_MAP;
}

/* A list whose items would be too deep is left out whole, since it would read as empty. */
static bool has_room_for(const struct writer *writer, const msgpack_object *object)
{
    unsigned levels = is_container(object);
    if (object->type == MSGPACK_OBJECT_ARRAY && object->via.array.size)
        levels += is_container(object->via.array.ptr);
    return writer->depth + levels <= LIMIT_DEPTH;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by LIMIT_DEPTH
static void put_what_fits(struct writer *writer, const char *key, const msgpack_object *object)
{
    if (!has_room_for(writer, object))
        return;
    if (object->type == MSGPACK_OBJECT_ARRAY) {
        put_array(writer, key);
        for (uint32_t i = 0; i < object->via.array.size; i++)
            put_what_fits(writer, NULL, &object->via.array.ptr[i]);
        put_end(writer);
    } else if (object->type == MSGPACK_OBJECT_MAP) {
        put_map(writer, key);
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            char name[KEY_SIZE];
            struct failure ignored;
            ignored.code = 0;
            if (as_text(&object->via.map.ptr[i].key, "key", name, sizeof name, &ignored))
                put_what_fits(writer, name, &object->via.map.ptr[i].val);
        }
        put_end(writer);
    } else {
        put_object(writer, key, object);
    }
}

/* A writer refuses to nest too deep, but cannot see into packed fields, such as an event's. */
static void drop_too_deep(struct writer *reply)
{
    struct writer shallow;
    msgpack_unpacked unpacked;
    writer_init(&shallow);
    msgpack_unpacked_init(&unpacked);
    if (msgpack_unpack_next(&unpacked, reply->bytes, reply->size, NULL) == MSGPACK_UNPACK_SUCCESS)
        put_what_fits(&shallow, NULL, &unpacked.data);
    else
        shallow.failed = true;
    msgpack_unpacked_destroy(&unpacked);
    writer_free(reply);
    reply->failed = shallow.failed;
    put_packed(reply, shallow.bytes, shallow.size);
    writer_free(&shallow);
}

static enum frame_status scan(const struct writer *reply)
{
    struct frame frame = {0};
    if (reply->failed) /* it is never sent */
        return FRAME_COMPLETE;
    return frame_scan(&frame, reply->bytes, reply->size, LIMIT_REPLY_BYTES);
}

bool reply_fit(struct writer *reply, uint32_t id)
{
    enum frame_status status = scan(reply);
    if (status == FRAME_TOO_DEEP) {
        drop_too_deep(reply);
        status = scan(reply);
    }
    if (status == FRAME_COMPLETE)
        return true;
    writer_free(reply);
    reply_error(reply, id, E_LIMIT,
                status == FRAME_TOO_BIG
                    ? "the reply would be larger than 16 MiB; ask about one pool or channel"
                    : "the daemon has built a reply that a client could not read",
                NULL);
    return false;
}
