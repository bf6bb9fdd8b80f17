#include "tests/fuzz/harness/raw_client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/wire/reader.h"
#include "proto/wire/socket.h"
#include "tests/fuzz/harness/daemon.h"

#define READ_BYTES 16384

static void dial(struct peer *peer)
{
    struct sockaddr_un address;
    struct failure failure;
    socket_address(&address, host_socket(), &failure);
    peer->fd = host_spare_fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
    expect(connect(peer->fd, (void *)&address, sizeof address) == 0, "the daemon does not listen");
    peer->input = msgpack_unpacker_new(2 * READ_BYTES);
}

static void check_reply(const msgpack_object *reply)
{
    const msgpack_object *items = reply->via.array.ptr;
    expect(reply->type == MSGPACK_OBJECT_ARRAY && reply->via.array.size == 4 &&
               items[0].via.u64 == 1,
           "a reply is not msgpack-RPC");
    if (getenv("FUZZ_LOG")) {
        msgpack_object_print(stderr, *reply);
        fputc('\n', stderr);
    }
    if (items[2].type == MSGPACK_OBJECT_NIL) {
        expect(items[3].type == MSGPACK_OBJECT_MAP, "a result is not a map");
        return;
    }
    char code[32] = "", message[8] = "";
    struct failure failure = {0};
    struct reader error = reader_of(&items[2], "error", &failure);
    get_text(error, "code", code, sizeof code);
    get_cut_text(error, "message", message, sizeof message);
    expect(*code && *message, "an error lacks its code or its cause");
}

static void take_replies(struct peer *peer)
{
    msgpack_unpacked next;
    msgpack_unpack_return status;
    msgpack_unpacked_init(&next);
    while ((status = msgpack_unpacker_next(peer->input, &next)) == MSGPACK_UNPACK_SUCCESS) {
        check_reply(&next.data);
        script_remember(&next.data);
        msgpack_unpacked_destroy(&peer->reply);
        peer->reply = next;
        msgpack_unpacked_init(&next);
    }
    expect(status == MSGPACK_UNPACK_CONTINUE, "a reply is not msgpack");
}

static void keep_leases(struct peer *peer, const struct descriptors *fds)
{
    for (size_t i = 0; i < fds->count; i++) {
        if (peer->lease_count < COUNT_OF(peer->leases))
            peer->leases[peer->lease_count++] = host_spare_fd(fds->fds[i]);
        else
            close(fds->fds[i]);
    }
}

void peer_read(struct peer *peer)
{
    while (peer->fd && !peer->is_deaf) {
        struct descriptors fds = {0};
        bool dropped = false;
        msgpack_unpacker_reserve_buffer(peer->input, READ_BYTES);
        ssize_t size = socket_receive(peer->fd, msgpack_unpacker_buffer(peer->input), READ_BYTES, 0,
                                      &fds, &dropped);
        if (size <= 0) {
            if (size == 0 || errno != EAGAIN)
                peer_hang_up(peer);
            return;
        }
        keep_leases(peer, &fds);
        msgpack_unpacker_buffer_consumed(peer->input, (size_t)size);
        take_replies(peer);
        if (size == READ_BYTES)
            host_settle();
    }
}

void peer_send(struct peer *peer, const void *bytes, size_t size, int fd)
{
    peer_read(peer);
    if (!peer->fd)
        dial(peer);
    socket_send(peer->fd, bytes, size, &(struct descriptors){{fd}, fd >= 0});
    host_settle();
    peer_read(peer);
}

void peer_request(struct peer *peer, uint32_t id, struct line *line)
{
    struct writer request;
    writer_init(&request);
    put_array(&request, NULL);
    put_uint(&request, NULL, id ? 0 : 2);
    if (id)
        put_uint(&request, NULL, id);
    put_text(&request, NULL, line_word(line));
    put_array(&request, NULL);
    put_map(&request, NULL);
    line_put_pairs(line, &request);
    while (request.depth)
        put_end(&request);
    peer_send(peer, request.bytes, request.size, -1);
    writer_free(&request);
}

const msgpack_object *peer_call(struct peer *peer, const char *text)
{
    struct line line;
    line.size = (size_t)snprintf(line.text, sizeof line.text, "%s", text);
    line.rest = line.text;
    peer_request(peer, ++peer->last_id, &line);
    const msgpack_object *items = peer->reply.zone ? peer->reply.data.via.array.ptr : NULL;
    return items && items[1].via.u64 == peer->last_id && items[3].type == MSGPACK_OBJECT_MAP
               ? &items[3]
               : NULL;
}

void peer_hang_up(struct peer *peer)
{
    if (!peer->fd)
        return;
    close(peer->fd);
    peer->fd = 0;
    msgpack_unpacker_free(peer->input);
}

void peer_die(struct peer *peer)
{
    peer_hang_up(peer);
    while (peer->lease_count)
        close(peer->leases[--peer->lease_count]);
    msgpack_unpacked_destroy(&peer->reply);
    *peer = (struct peer){0};
}
