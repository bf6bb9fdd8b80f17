#include "tests/fuzz/harness/raw_client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/wire/reader.h"
#include "proto/wire/socket.h"
#include "tests/fuzz/harness/daemon.h"

#define READ_BYTES 16384

static void dial(struct raw_client *client)
{
    struct sockaddr_un address;
    struct failure failure;
    socket_address(&address, daemon_socket(), &failure);
    client->fd = protect_fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
    expect(connect(client->fd, (void *)&address, sizeof address) == 0,
           "the daemon does not listen");
    client->input = msgpack_unpacker_new(2 * READ_BYTES);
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

static void take_replies(struct raw_client *client)
{
    msgpack_unpacked next;
    msgpack_unpack_return status;
    msgpack_unpacked_init(&next);
    while ((status = msgpack_unpacker_next(client->input, &next)) == MSGPACK_UNPACK_SUCCESS) {
        check_reply(&next.data);
        script_remember(&next.data);
        msgpack_unpacked_destroy(&client->reply);
        client->reply = next;
        msgpack_unpacked_init(&next);
    }
    expect(status == MSGPACK_UNPACK_CONTINUE, "a reply is not msgpack");
}

static void hold_leases(struct raw_client *client, const struct descriptors *fds)
{
    for (size_t i = 0; i < fds->count; i++) {
        if (client->lease_count < COUNT_OF(client->leases))
            client->leases[client->lease_count++] = protect_fd(fds->fds[i]);
        else
            close(fds->fds[i]);
    }
}

void raw_client_read(struct raw_client *client)
{
    while (client->fd && !client->ignores_replies) {
        struct descriptors fds = {0};
        bool dropped = false;
        msgpack_unpacker_reserve_buffer(client->input, READ_BYTES);
        ssize_t size = socket_receive(client->fd, msgpack_unpacker_buffer(client->input),
                                      READ_BYTES, 0, &fds, &dropped);
        if (size <= 0) {
            if (size == 0 || errno != EAGAIN)
                raw_client_hang_up(client);
            return;
        }
        hold_leases(client, &fds);
        msgpack_unpacker_buffer_consumed(client->input, (size_t)size);
        take_replies(client);
        if (size == READ_BYTES)
            daemon_run_until_idle();
    }
}

void raw_client_send(struct raw_client *client, const void *bytes, size_t size, int fd)
{
    raw_client_read(client);
    if (!client->fd)
        dial(client);
    socket_send(client->fd, bytes, size, &(struct descriptors){{fd}, fd >= 0});
    daemon_run_until_idle();
    raw_client_read(client);
}

void raw_client_request(struct raw_client *client, uint32_t id, struct line *line)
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
    raw_client_send(client, request.bytes, request.size, -1);
    writer_free(&request);
}

const msgpack_object *raw_client_call(struct raw_client *client, const char *text)
{
    struct line line;
    line.size = (size_t)snprintf(line.text, sizeof line.text, "%s", text);
    line.rest = line.text;
    raw_client_request(client, ++client->last_id, &line);
    const msgpack_object *items = client->reply.zone ? client->reply.data.via.array.ptr : NULL;
    return items && items[1].via.u64 == client->last_id && items[3].type == MSGPACK_OBJECT_MAP
               ? &items[3]
               : NULL;
}

void raw_client_hang_up(struct raw_client *client)
{
    if (!client->fd)
        return;
    close(client->fd);
    client->fd = 0;
    msgpack_unpacker_free(client->input);
}

void raw_client_exit(struct raw_client *client)
{
    raw_client_hang_up(client);
    while (client->lease_count)
        close(client->leases[--client->lease_count]);
    msgpack_unpacked_destroy(&client->reply);
    *client = (struct raw_client){0};
}
