/* Fuzzes the library's handling of replies. The script makes library calls, and says how the
 * daemon's replies are to be altered (see harness/mock_replies.h). Whatever a call then returns
 * must be usable: a slot's last byte is read, and a failure must have a cause. At the end no
 * descriptor may be left open. */
#include <fcntl.h>
#include <string.h>

#include "tests/fuzz/harness/config.h"
#include "tests/fuzz/harness/library.h"
#include "tests/fuzz/harness/mock_replies.h"

#define BATCH 4
#define WAIT_MS 20

static struct session {
    poold_client *client;
    poold_pool *pool;
    poold_template *template;
    poold_channel *sender, *receiver;
    poold_slot slots[BATCH]; /* the latest that it was given */
    poold_handle tickets[BATCH];
    poold_message message; /* the latest that it was given */
} now;

static bool succeeds(int error)
{
    expect(error >= 0 || *poold_last_error(), "error %d has no cause", error);
    if (error < 0 && getenv("FUZZ_LOG"))
        fprintf(stderr, "library: %s\n", poold_last_error());
    return error >= 0;
}

static poold_pool *pool_of(const poold_slot *slot)
{
    poold_pool *pool = NULL;
    poold_pool_of(now.client, slot->handle, &pool);
    return pool;
}

static void use_slots(int error, const size_t *count)
{
    for (size_t i = 0; succeeds(error) && i < *count; i++) {
        poold_pool_info info = {.size = sizeof info};
        expect(poold_pool_get_info(pool_of(&now.slots[i]), &info) == 0,
               "a slot is of no open pool");
        size_t offset = (uintptr_t)now.slots[i].data - (uintptr_t)info.base;
        expect(offset % info.stride == 0 && offset / info.stride < info.reserve &&
                   now.slots[i].size <= info.slot_size,
               "a slot is not one of its pool's");
        if (now.slots[i].size)
            library_peek(&now.slots[i], now.slots[i].size - 1);
    }
}

static void use_slot(int error)
{
    use_slots(error, &(size_t){1});
}

static size_t batch_of(struct line *line)
{
    return (line_number(line) - 1) % BATCH + 1;
}

static poold_slot *slot_of(struct line *line)
{
    return &now.slots[line_number(line) % BATCH];
}

static void disconnect(void)
{
    poold_disconnect(now.client);
    now = (struct session){0};
}

static void do_connect(struct line *line)
{
    disconnect();
    now.client = library_connect("fuzz");
}

static void do_open(struct line *line)
{
    succeeds(poold_open(now.client, line_word(line), &now.pool));
}

static void do_view(struct line *line)
{
    succeeds(poold_open_read_only(now.client, line_word(line), &now.pool));
}

static void do_create(struct line *line)
{
    poold_pool_definition definition = {sizeof definition, .slot_size = 32, .slots = 4};
    succeeds(poold_open_or_create(now.client, "made", &definition, &now.pool));
}

static void do_close(struct line *line)
{
    if (succeeds(poold_close(now.pool)))
        now.pool = NULL;
}

static void do_acquire(struct line *line)
{
    size_t count = batch_of(line);
    int error = poold_acquire_many(now.pool, now.slots, count, WAIT_MS);
    use_slots(error, &count);
    for (size_t i = 0; !error && i < count; i++)
        expect(pool_of(&now.slots[i]) == now.pool, "a slot is of a pool that was not asked");
}

static void do_size(struct line *line)
{
    poold_pool_info info = {.size = sizeof info};
    size_t size = line_number(line);
    int error = poold_acquire_size(now.client, size, now.slots, 0);
    use_slot(error);
    expect(error || (poold_pool_get_info(pool_of(now.slots), &info) == 0 && info.slot_size >= size),
           "a slot is smaller than was asked");
}

static void do_await(struct line *line)
{
    poold_pending *pending;
    size_t count = batch_of(line);
    if (!succeeds(poold_acquire_start(now.pool, count, NULL, &pending)))
        return;
    int error = poold_pending_finish(pending, now.slots);
    if (error == POOLD_E_PENDING)
        poold_pending_cancel(pending);
    use_slots(error, &count);
}

static void do_release(struct line *line)
{
    succeeds(poold_release_many(now.client, now.slots, batch_of(line)));
}

static void do_release_all(struct line *line)
{
    succeeds(poold_release_all(now.client, NULL, NULL));
}

static void do_hold(struct line *line)
{
    poold_slot slot = *slot_of(line);
    size_t count = 0;
    succeeds(poold_keep(now.client, slot.handle));
    succeeds(poold_renew(now.client, slot.handle, 1000));
    succeeds(poold_is_shared(now.client, slot.handle));
    int error = poold_parts(now.client, slot.handle, now.slots, BATCH, &count);
    use_slots(error, &(size_t){count < BATCH ? count : BATCH});
    use_slot(poold_resolve(now.client, slot.handle, now.slots));
    succeeds(poold_handle_of(now.client, slot.data, &slot.handle));
}

static void do_template(struct line *line)
{
    if (succeeds(poold_template_open(now.client, line_word(line), &now.template)))
        use_slot(poold_acquire_template(now.template, now.slots, NULL));
    succeeds(poold_template_apply(now.template, now.slots->handle));
}

static void do_define(struct line *line)
{
    poold_template_definition definition = {sizeof definition, .pool_name = line_word(line),
                                            .bytes = "bytes", .length = 5, .replace = 1};
    succeeds(poold_template_define(now.client, "own", &definition));
}

static void do_assemble(struct line *line)
{
    poold_source sources[] = {{.pool = now.pool}, {.pool = now.pool}};
    use_slots(poold_acquire_assembly(now.client, sources, 2, now.slots, NULL), &(size_t){2});
}

static void do_offer(struct line *line)
{
    succeeds(poold_offer_slot(now.client, slot_of(line), now.tickets));
}

static void do_share(struct line *line)
{
    succeeds(poold_share(now.client, now.slots, now.tickets, batch_of(line)));
}

static void do_claim(struct line *line)
{
    use_slot(poold_claim(now.client, now.tickets[line_number(line) % BATCH], now.slots));
}

static void do_channel(struct line *line)
{
    const char *name = line_word(line);
    int mode = (int)(line_number(line) % 5);
    if (mode > POOLD_SERVICE) { /* a broadcast with a history */
        poold_channel_options options = {sizeof options, .history = 2};
        poold_channel *maker = NULL;
        succeeds(poold_channel_open_with(now.client, name, POOLD_SEND, &options, &maker));
        poold_channel_close(maker);
        mode = 0;
    }
    poold_channel_close(now.sender);
    poold_channel_close(now.receiver);
    now.receiver = library_open_channel(now.client, name, POOLD_RECV, mode);
    now.sender = library_open_channel(now.client, name, POOLD_SEND, mode);
    succeeds(poold_channel_fd(now.receiver));
}

static void do_send(struct line *line)
{
    size_t count = batch_of(line), sent = 0;
    succeeds(poold_send_many(now.sender, now.slots, count, WAIT_MS, &sent));
    expect(sent <= count, "more was sent than was given");
}

static void do_recv(struct line *line)
{
    size_t most = batch_of(line), count = 0;
    use_slots(poold_recv_many(now.receiver, now.slots, most, WAIT_MS, &count), &count);
    expect(count <= most, "more was received than there was room for");
}

/* Reads a header's size, and then 0 to send the slot, 1 to keep it too, or 2 to send none. */
static poold_message *message_of(struct line *line)
{
    now.message.header_size = line_number(line) % (POOLD_MAX_HEADER + 2);
    uint64_t kind = line_number(line) % 3;
    now.message.slot = kind == 2 ? (poold_slot){0} : now.slots[0];
    now.message.keep = kind == 1;
    return &now.message;
}

static void use_message(int error)
{
    poold_sender sender;
    if (!succeeds(error))
        return;
    expect(now.message.header_size <= POOLD_MAX_HEADER, "a header is too long");
    now.slots[0] = now.message.slot;
    use_slots(0, &(size_t){now.slots->handle != 0});
    if (succeeds(poold_sender_info(now.client, now.message.sender, &sender)))
        expect(memchr(sender.name, 0, sizeof sender.name), "a sender's name has no end");
}

static void do_message(struct line *line)
{
    succeeds(poold_send_message(now.sender, message_of(line), WAIT_MS));
}

static void do_listen(struct line *line)
{
    use_message(poold_recv_message(now.receiver, &now.message, WAIT_MS));
}

static void do_latest(struct line *line)
{
    use_message(poold_latest(now.client, line_word(line), &now.message));
}

static void do_call(struct line *line)
{
    succeeds(poold_call_start(now.sender, message_of(line), WAIT_MS, &(uint64_t){0}));
}

static void do_reply(struct line *line)
{
    succeeds(poold_reply(now.receiver, message_of(line)));
}

static void do_finish(struct line *line)
{
    use_message(poold_call_finish(now.sender, 0, &now.message, WAIT_MS));
}

static void do_take_over(struct line *line)
{
    succeeds(poold_take_over(now.client, now.slots));
}

static void do_peers(struct line *line)
{
    succeeds(poold_channel_wait_for_peer(now.sender, WAIT_MS));
    succeeds(poold_channel_peers_fd(now.receiver));
}

static void do_resize(struct line *line)
{
    size_t count;
    succeeds(poold_prewarm(now.pool, line_number(line)));
    succeeds(poold_pin(now.pool, &count));
    succeeds(poold_unpin(now.pool));
    succeeds(poold_shrink(now.pool, POOLD_CONFIGURED));
    succeeds(poold_committed(now.pool, &count));
}

static void ignore_slot(const poold_slot *slot, void *context)
{
}

static int accept_slot(const poold_slot *slot, void *context)
{
    return 0;
}

static void do_hooks(struct line *line)
{
    poold_hooks hooks = {sizeof hooks, .create = accept_slot, .release = ignore_slot,
                         .destroy = ignore_slot};
    succeeds(poold_set_hooks(now.pool, &hooks));
}

static void do_get(struct line *line)
{
    char value[16];
    const char *pool = line_word(line);
    succeeds(poold_get(now.client, pool, line_word(line), value, sizeof value));
}

static void do_report(struct line *line)
{
    static const char *const methods[] = {"stats", "clients", "settings", "ping"};
    char *json = NULL;
    poold_request *request = poold_request_new(methods[line_number(line) % COUNT_OF(methods)]);
    succeeds(poold_request_run(now.client, request, 0, &json));
    free(json);
}

static void do_restart(struct line *line)
{
    daemon_kill();
    daemon_start();
}

static void expect_no_fd_left(void)
{
    static int first_count = -1;
    int count = 0;
    for (int fd = DAEMON_FDS; fd < DAEMON_FDS + 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    first_count = first_count < 0 ? count : first_count;
    expect(count == first_count, "the library has left a descriptor open");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
#define COMMAND(name)    \
    {                    \
#name, do_##name \
    }
    static const struct command commands[] = {
        COMMAND(connect),  COMMAND(open),           COMMAND(view),      COMMAND(create),
        COMMAND(close),    COMMAND(acquire),        COMMAND(size),      COMMAND(await),
        COMMAND(release),  COMMAND(release_all),    COMMAND(hold),      COMMAND(define),
        COMMAND(template), COMMAND(assemble),       COMMAND(offer),     COMMAND(share),
        COMMAND(claim),    COMMAND(channel),        COMMAND(send),      COMMAND(recv),
        COMMAND(resize),   COMMAND(hooks),          COMMAND(get),       COMMAND(report),
        COMMAND(message),  COMMAND(listen),         COMMAND(latest),    COMMAND(call),
        COMMAND(reply),    COMMAND(finish),         COMMAND(take_over), COMMAND(peers),
        COMMAND(restart),  {NULL, mock_replies_add}};
    daemon_begin(FUZZ_CONFIG);
    mock_replies_clear();
    now.client = library_connect("fuzz");
    script_run(data, size, commands);
    disconnect();
    mock_replies_clear();
    daemon_end();
    expect_no_fd_left();
    return 0;
}
