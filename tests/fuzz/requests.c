/* Fuzzes the daemon's handling of messages. Four protocol clients follow the script:
 *
 *   method key=value ...           sends a request
 *   notify method ...              sends one without an id
 *   again N method ...             sends one with the id that was used N requests ago
 *   as N                           chooses the client
 *   raw bytes, pass bytes          sends those bytes, and with `pass` a descriptor too
 *   stop_reading, resume_reading   leaves the replies unread, and reads them again
 *   hangup, die                    ends the connection, and with `die` the leases too
 *   wait MS                        moves the clock
 *   restart                        kills the daemon, and starts it on its stored state
 *
 * No client here writes shared memory, so `check` must find nothing, whatever they ask for. */
#include <unistd.h>

#include "proto/wire/reader.h"
#include "tests/fuzz/harness/config.h"
#include "tests/fuzz/harness/daemon.h"
#include "tests/fuzz/harness/raw_client.h"

static struct raw_client clients[4], *client;

static void choose(struct line *line)
{
    client = &clients[line_number(line) % COUNT_OF(clients)];
    raw_client_read(client);
}

static void request(struct line *line)
{
    raw_client_request(client, ++client->last_id, line);
}

static void notify(struct line *line)
{
    raw_client_request(client, 0, line);
}

static void again(struct line *line)
{
    uint32_t id = client->last_id - (uint32_t)line_number(line);
    raw_client_request(client, id, line);
}

static void send_bytes(struct line *line, int fd)
{
    char *bytes;
    size_t size = line_bytes(line, &bytes);
    raw_client_send(client, bytes, size, fd);
}

static void raw(struct line *line)
{
    send_bytes(line, -1);
}

static void pass(struct line *line)
{
    send_bytes(line, STDERR_FILENO);
}

static void stop_reading(struct line *line)
{
    client->ignores_replies = true;
}

static void resume_reading(struct line *line)
{
    client->ignores_replies = false;
    raw_client_read(client);
}

static void hang_up(struct line *line)
{
    raw_client_hang_up(client);
    daemon_run_until_idle();
}

static void die(struct line *line)
{
    raw_client_exit(client);
    daemon_run_until_idle();
}

static void pass_time(struct line *line)
{
    daemon_advance_clock((int64_t)(line_number(line) % 1000000));
}

static void restart(struct line *line)
{
    daemon_kill();
    daemon_start();
}

static void expect_sound_ledgers(void)
{
    struct failure failure = {0};
    const msgpack_object *result = raw_client_call(clients, "check");
    expect(result, "the daemon no longer answers");
    if (get_bool(reader_of(result, "result", &failure), "ok"))
        return;
    msgpack_object_print(stderr, *result);
    expect(false, "requests alone have damaged a ledger");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct command commands[] = {{"as", choose},
                                              {"notify", notify},
                                              {"again", again},
                                              {"raw", raw},
                                              {"pass", pass},
                                              {"stop_reading", stop_reading},
                                              {"resume_reading", resume_reading},
                                              {"hangup", hang_up},
                                              {"die", die},
                                              {"wait", pass_time},
                                              {"restart", restart},
                                              {NULL, request}};
    daemon_begin(FUZZ_CONFIG);
    client = clients;
    script_run(data, size, commands);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        raw_client_exit(&clients[i]);
    daemon_run_until_idle();
    daemon_advance_clock(6000);
    expect_sound_ledgers();
    raw_client_exit(clients);
    daemon_end();
    return 0;
}
