#include "tests/fuzz/harness/mock_replies.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/wire/frame.h"
#include "proto/wire/reader.h"
#include "tests/fuzz/harness/library.h"

static struct line queue[8];
static size_t added, used;
static char real_reply[1 << 18];

static const char *name_of(const msgpack_object_kv *pair, char name[64])
{
    snprintf(name, 64, "%.*s", (int)pair->key.via.str.size, pair->key.via.str.ptr);
    return name;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a reply
static void put_changed(struct writer *out, const char *key, const msgpack_object *object,
                        struct reader changes)
{
    const msgpack_object *change = key ? get_object(changes, key) : NULL;
    bool is_map = object->type == MSGPACK_OBJECT_MAP;
    if (change || (!is_map && object->type != MSGPACK_OBJECT_ARRAY)) {
        put_object(out, key, change ? change : object);
        return;
    }
    char name[64];
    (is_map ? put_map : put_array)(out, key);
    for (uint32_t i = 0; !is_map && i < object->via.array.size; i++)
        put_changed(out, NULL, &object->via.array.ptr[i], changes);
    for (uint32_t i = 0; is_map && i < object->via.map.size; i++)
        put_changed(out, name_of(&object->via.map.ptr[i], name), &object->via.map.ptr[i].val,
                    changes);
    for (uint32_t i = 0; is_map && out->depth == 2 && i < changes.map->via.map.size; i++) {
        const msgpack_object_kv *pair = &changes.map->via.map.ptr[i];
        if (!get_object((struct reader){object, changes.failure}, name_of(pair, name)))
            put_object(out, name, &pair->val);
    }
    put_end(out);
}

static void put_altered_reply(struct writer *out, const msgpack_object *reply, struct line *line)
{
    struct writer pairs;
    struct failure ignored = {0};
    msgpack_unpacked changes;
    writer_init(&pairs);
    line_put_value(line, &pairs, NULL, "{");
    msgpack_unpacked_init(&changes);
    msgpack_unpack_next(&changes, pairs.bytes, pairs.size, NULL);
    if (changes.data.type == MSGPACK_OBJECT_MAP)
        put_changed(out, NULL, reply, (struct reader){&changes.data, &ignored});
    msgpack_unpacked_destroy(&changes);
    writer_free(&pairs);
}

static void put_refusal(struct writer *out, const msgpack_object *reply, struct line *line)
{
    put_array(out, NULL);
    put_uint(out, NULL, 1);
    put_object(out, NULL, &reply->via.array.ptr[1]);
    line_put_value(line, out, NULL, "{");
    put_nil(out, NULL);
    put_end(out);
}

static void set_fd_count(struct descriptors *fds, size_t count)
{
    while (fds->count > count)
        close(fds->fds[--fds->count]);
    while (fds->count < count)
        fds->fds[fds->count++] = eventfd(0, EFD_NONBLOCK);
}

/* Writes the reply as the next queued command says. Returns false if the connection is to be
 * closed. */
static bool apply_command(struct writer *out, msgpack_object *reply, struct descriptors *fds)
{
    struct line *line = &queue[used++ % COUNT_OF(queue)];
    char *bytes;
    line->rest = line->text;
    const char *command = line_word(line);
    if (strcmp(command, "alter") == 0) {
        put_altered_reply(out, reply, line);
    } else if (strcmp(command, "refuse") == 0) {
        put_refusal(out, reply, line);
    } else if (strcmp(command, "raw") == 0) {
        size_t size = line_bytes(line, &bytes);
        put_packed(out, bytes, size);
    } else {
        uint64_t number = line_number(line);
        if (strcmp(command, "id") == 0)
            reply->via.array.ptr[1].via.u64 = number;
        if (strcmp(command, "fds") == 0)
            set_fd_count(fds, number % (MESSAGE_FDS + 1));
        put_object(out, NULL, reply);
        if (strcmp(command, "cut") == 0) {
            out->size = number % out->size;
            return false;
        }
    }
    return true;
}

/* This holds the bytes of a reply that the library has not read yet. */
static struct writer unread;
static size_t unread_from;

static ssize_t take_one_reply(int socket, struct descriptors *fds)
{
    struct frame frame = {0};
    msgpack_unpacked reply;
    bool dropped;
    ssize_t size = recv(socket, real_reply, sizeof real_reply, MSG_PEEK | MSG_DONTWAIT);
    if (size <= 0)
        return size;
    bool is_whole =
        frame_scan(&frame, real_reply, (size_t)size, sizeof real_reply) == FRAME_COMPLETE;
    size =
        socket_receive(socket, real_reply, is_whole ? frame.size : (size_t)size, 0, fds, &dropped);
    writer_free(&unread);
    writer_init(&unread);
    unread_from = 0;
    msgpack_unpacked_init(&reply);
    is_whole =
        msgpack_unpack_next(&reply, real_reply, (size_t)size, NULL) == MSGPACK_UNPACK_SUCCESS &&
        reply.data.type == MSGPACK_OBJECT_ARRAY && reply.data.via.array.size == 4;
    if (is_whole)
        script_remember(&reply.data);
    if (!is_whole || used == added)
        put_packed(&unread, real_reply, (size_t)size);
    else if (!apply_command(&unread, &reply.data, fds))
        shutdown(socket, SHUT_RDWR);
    msgpack_unpacked_destroy(&reply);
    return size;
}

static ssize_t read_mock_reply(int socket, void *bytes, size_t size, struct descriptors *fds)
{
    ssize_t taken = unread_from == unread.size ? take_one_reply(socket, fds) : 1;
    if (taken <= 0)
        return taken;
    size = size < unread.size - unread_from ? size : unread.size - unread_from;
    memcpy(bytes, unread.bytes + unread_from, size);
    unread_from += size;
    errno = EAGAIN;
    return size ? (ssize_t)size : -1;
}

void mock_replies_add(struct line *line)
{
    static const char *const commands[] = {"forward", "alter ", "refuse ", "raw",
                                           "id ",     "fds ",   "cut "};
    for (size_t i = 0; i < COUNT_OF(commands) && added - used < COUNT_OF(queue); i++)
        if (strncmp(line->text, commands[i], strlen(commands[i])) == 0)
            queue[added++ % COUNT_OF(queue)] = *line;
}

void mock_replies_clear(void)
{
    if (library_reader)
        writer_free(&unread);
    writer_init(&unread);
    library_reader = read_mock_reply;
    added = used = unread_from = 0;
}
