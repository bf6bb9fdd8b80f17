/* Tests the two steps that every report passes, with replies that no method builds today. */
#include <stdlib.h>

#include "daemon/audit/privacy.h"
#include "daemon/net/reply.h"
#include "proto/wire/frame.h"
#include "proto/wire/json.h"
#include "tests/support/testing.h"
#include "tests/support/value.h"

#define ID 7

/* Released libraries have these compiled in. */
static_assert(LIMIT_DEPTH == 8 && LIMIT_KEYS == 64 && LIMIT_REPLY_BYTES == 16 << 20, "fixed");

/* Requires that the library's scan passes the reply, and frees it. */
static json_t *read_reply(struct writer *reply)
{
    struct frame frame = {0};
    msgpack_unpacked unpacked;
    assert_false(reply->failed);
    assert_int_equal(frame_scan(&frame, reply->bytes, reply->size, LIMIT_REPLY_BYTES),
                     FRAME_COMPLETE);
    assert_int_equal(frame.size, reply->size);
    msgpack_unpacked_init(&unpacked);
    msgpack_unpack_next(&unpacked, reply->bytes, reply->size, NULL);
    json_t *value = value_parse(testing_defer(free, json_from_msgpack(&unpacked.data)));
    msgpack_unpacked_destroy(&unpacked);
    writer_free(reply);
    assert_int_at(value, "1", ID);
    return value;
}

/* Bit N of `shape` says whether the container at depth N is a list. */
static void open_nested(struct writer *writer, unsigned depth, unsigned shape)
{
    for (unsigned i = 0; i < depth; i++) {
        const char *key = i && shape >> (i - 1) & 1 ? NULL : "inner";
        (shape >> i & 1 ? put_array : put_map)(writer, key);
    }
}

static void close_all(struct writer *writer)
{
    while (writer->depth)
        put_end(writer);
}

static void fields_of_every_shape_fit_at_every_depth(void **state)
{
    (void)state;
    for (unsigned depth = 0; depth <= LIMIT_DEPTH; depth++) {
        for (unsigned shape = 0; shape < 1u << depth; shape++) {
            struct writer keys, reply;
            writer_init(&keys);
            open_nested(&keys, depth, shape);
            close_all(&keys);
            put_uint(&keys, "kept", 1);
            struct fields *fields = testing_defer(free, writer_take_fields(&keys));
            char *path = "3";
            for (unsigned outer = 0; outer <= LIMIT_DEPTH - 2; outer++) {
                reply_begin(&reply, ID);
                open_nested(&reply, outer, 0);
                put_fields(&reply, fields);
                close_all(&reply);
                size_t size = reply.size;
                assert_true(reply_fit(&reply, ID));
                assert_int_equal(reply.size == size, 2 + outer + depth <= LIMIT_DEPTH);
                assert_int_at(read_reply(&reply), text_of("%s.kept", path), 1);
                path = text_of("%s.inner", path);
            }
        }
    }
}

static void assert_fits(struct writer *reply, bool fits)
{
    reply_finish(reply);
    assert_int_equal(reply_fit(reply, ID), fits);
    json_t *value = read_reply(reply);
    if (!fits)
        assert_text_at(value, "2.code", "limit");
}

static void a_reply_beyond_the_limits_becomes_an_error(void **state)
{
    (void)state;
    struct writer reply;
    char *bytes = testing_defer(free, calloc(1, LIMIT_REPLY_BYTES));
    for (unsigned excess = 0; excess < 2; excess++) {
        reply_begin(&reply, ID);
        for (unsigned i = 0; i < LIMIT_KEYS + excess; i++)
            put_uint(&reply, text_of("key%u", i), i);
        assert_fits(&reply, !excess);

        reply_begin(&reply, ID);
        put_bytes(&reply, "b", bytes, LIMIT_REPLY_BYTES - reply.size - 7 + excess);
        assert_int_equal(reply.size, LIMIT_REPLY_BYTES + excess);
        assert_fits(&reply, !excess);
    }
}

static void a_new_key_is_hidden_from_other_users(void **state)
{
    (void)state;
    struct writer reply, shown;
    reply_begin(&reply, ID);
    put_map(&reply, "holder");
    put_uint(&reply, "uid", 1000);
    put_uint(&reply, "count", 3);
    put_text(&reply, "command_line", "secret");
    close_all(&reply);

    privacy_filter(&reply, 1000, &shown);
    assert_text_at(read_reply(&shown), "3.holder.command_line", "secret");
    privacy_filter(&reply, 1001, &shown);
    json_t *expected =
        value_of("{s:s,s:s,s:i}", "site", "not recorded", "missing", "hidden", "count", 3);
    assert_true(json_equal(value_find(read_reply(&shown), "3.holder"), expected));
    writer_free(&reply);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(fields_of_every_shape_fit_at_every_depth),
        TEST(a_reply_beyond_the_limits_becomes_an_error),
        TEST(a_new_key_is_hidden_from_other_users),
    };
    return RUN_TESTS(tests, argc, argv);
}
