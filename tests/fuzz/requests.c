/* The daemon's handling of messages: four protocol clients follow the script.
 *
 *   method key=value ...    a request          notify method ...   one without an id
 *   as N                    chooses the client again N method ...  one with an id used N ago
 *   raw bytes, pass bytes   sends them, and with `pass` a descriptor too
 *   deaf, hear              stops reading replies, and starts again
 *   hangup, die             ends the connection, and with `die` the leases too
 *   wait MS, restart        moves the clock; kills the daemon and starts it on its stored state
 *
 * No client here writes shared memory, so `check` must find nothing, whatever they ask for. */
#include <unistd.h>

#include "proto/wire/reader.h"
#include "tests/fuzz/harness/config.h"
#include "tests/fuzz/harness/daemon.h"
#include "tests/fuzz/harness/raw_client.h"

static struct peer peers[4], *peer;

static void choose(struct line *line)
{
    peer = &peers[line_number(line) % COUNT_OF(peers)];
    peer_read(peer);
}

static void request(struct line *line)
{
    peer_request(peer, ++peer->last_id, line);
}

static void notify(struct line *line)
{
    peer_request(peer, 0, line);
}

static void again(struct line *line)
{
    uint32_t id = peer->last_id - (uint32_t)line_number(line);
    peer_request(peer, id, line);
}

static void send_bytes(struct line *line, int fd)
{
    char *bytes;
    size_t size = line_bytes(line, &bytes);
    peer_send(peer, bytes, size, fd);
}

static void raw(struct line *line)
{
    send_bytes(line, -1);
}

static void pass(struct line *line)
{
    send_bytes(line, STDERR_FILENO);
}

static void deaf(struct line *line)
{
    peer->is_deaf = true;
}

static void hear(struct line *line)
{
    peer->is_deaf = false;
    peer_read(peer);
}

static void hang_up(struct line *line)
{
    peer_hang_up(peer);
    host_settle();
}

static void die(struct line *line)
{
    peer_die(peer);
    host_settle();
}

static void pass_time(struct line *line)
{
    host_wait((int64_t)(line_number(line) % 1000000));
}

static void restart(struct line *line)
{
    host_kill();
    host_start();
}

static void expect_sound_ledgers(void)
{
    struct failure failure = {0};
    const msgpack_object *result = peer_call(peers, "check");
    expect(result, "the daemon no longer answers");
    if (get_bool(reader_of(result, "result", &failure), "ok"))
        return;
    msgpack_object_print(stderr, *result);
    expect(false, "requests alone have damaged a ledger");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct verb verbs[] = {{"as", choose},      {"notify", notify},   {"again", again},
                                        {"raw", raw},        {"pass", pass},       {"deaf", deaf},
                                        {"hear", hear},      {"hangup", hang_up},  {"die", die},
                                        {"wait", pass_time}, {"restart", restart}, {NULL, request}};
    host_begin(SCENE_CONFIG);
    peer = peers;
    script_run(data, size, verbs);
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        peer_die(&peers[i]);
    host_settle();
    host_wait(6000);
    expect_sound_ledgers();
    peer_die(peers);
    host_end();
    return 0;
}
