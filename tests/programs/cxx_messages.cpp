/* Uses the C++ channels, messages and calls. Exits 1 if they do not behave as documented. Whatever
 * they fail to release shows in the daemon's audit. */
#include <cstdio>
#include <cstdlib>
#include <poll.h>
#include <poolclient.hpp>
#include <pthread.h>
#include <unistd.h>
#include <utility>

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static const int patience_ms = 30000;
static poold_client *client;
static poold_pool *pool;

struct format {
    int width, height;
};

static void expect(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    std::fprintf(stderr, "line %d: %s (%s)\n", line, condition, poold_last_error());
    std::exit(1);
}

static poold::message filled(char letter)
{
    poold::message made;
    EXPECT(made.payload.acquire(client, pool, 0) == 0);
    *static_cast<char *>(made.payload.data()) = letter;
    made.payload.set_size(1);
    return made;
}

static bool has(const poold::message &got, char letter)
{
    return got.payload.size() == 1 && *static_cast<char *>(got.payload.data()) == letter;
}

static void headers_and_empty_messages()
{
    poold::channel_options options;
    options.type = "Image";
    options.timestamps = 1;
    options.depth = 1;
    poold::channel out, in, refused;
    EXPECT(out.open(client, "images", POOLD_SEND, options) == 0);
    EXPECT(in.open(client, "images", POOLD_RECV) == 0);
    options.type = "Pose";
    EXPECT(refused.open(client, "images", POOLD_RECV, options) == POOLD_E_CONFLICT && !refused);

    poold::message frame = filled('a'), late = filled('b'), end, got = filled('c');
    char too_long[POOLD_MAX_HEADER + 1] = "";
    frame.set_header(format{640, 480});
    EXPECT(frame.set_header(too_long, sizeof too_long) == POOLD_E_LIMIT);
    EXPECT(frame.send(out, 0) == 0 && !frame.payload);
    EXPECT(late.send(out, 0) == POOLD_E_TIMEOUT && has(late, 'b'));

    format seen = {0, 0};
    poold_sender who;
    EXPECT(got.receive(client, in, 0) == 0 && has(got, 'a'));
    EXPECT(got.get_header(&seen) && seen.height == 480 && !got.get_header(&seen.width));
    EXPECT(got.sequence() == 1 && got.sent_ns() > 0);
    EXPECT(poold_sender_info(client, got.sender(), &who) == 0 && who.pid == getpid());

    end.payload.set_tag(9);
    EXPECT(end.set_header("end", 3) == 0 && end.send(out, 0) == 0 && end.payload.tag() == 9);
    EXPECT(got.receive(client, in, 0) == 0 && !got.payload && got.payload.tag() == 9);
    EXPECT(got.header_size() == 3 && std::memcmp(got.header(), "end", 3) == 0);
    EXPECT(got.receive(client, in, 0) == POOLD_E_TIMEOUT);
    EXPECT(!got.header_size() && !got.payload.tag());

    late.set_keep(true);
    EXPECT(late.send(out, 0) == 0 && has(late, 'b'));
    EXPECT(late.send(out, 0) == POOLD_E_TIMEOUT && has(late, 'b'));
    EXPECT(got.receive(client, in, 0) == 0 && got.payload.take_over() == POOLD_E_BUSY);
    EXPECT(late.payload.release() == 0 && got.payload.take_over() == 0 && has(got, 'b'));
    EXPECT(poold_is_shared(client, got.payload.handle()) == 0);
    EXPECT(late.payload.take_over() == POOLD_E_INVALID);
}

static void latest_value_and_peers()
{
    poold::channel_options options;
    options.mode = POOLD_BROADCAST;
    options.history = 1;
    options.ephemeral = 1;
    poold::channel out, in;
    poold::message got;
    poold_peers peers;
    EXPECT(out.open(client, "map", POOLD_SEND, options) == 0);
    EXPECT(got.latest(client, "map") == POOLD_E_TIMEOUT);
    EXPECT(filled('m').send(out, 0) == 0);
    EXPECT(got.latest(client, "map") == 0 && got.latest(client, "map") == 0 && has(got, 'm'));

    EXPECT(out.wait_for_peer(0) == POOLD_E_TIMEOUT && out.peers(&peers) == 0);
    pollfd change = {out.peers_fd(), POLLIN, 0};
    EXPECT(in.open(client, "map", POOLD_RECV) == 0 && poll(&change, 1, patience_ms) == 1);
    EXPECT(out.wait_for_change(&peers, patience_ms) == 0 && peers.receivers == 1);
    pollfd history = {in.fd(), POLLIN, 0};
    EXPECT(poll(&history, 1, patience_ms) == 1 && in.dropped() == 0);
    {
        poold::channel moved(std::move(in));
        EXPECT(got.receive(client, moved, 0) == 0 && has(got, 'm'));
    }
    EXPECT(out.wait_for_change(&peers, patience_ms) == 0 && peers.receivers_closed == 1);
}

static void *answer_one(void *server)
{
    poold::message request;
    EXPECT(request.receive(client, static_cast<poold_channel *>(server), patience_ms) == 0);
    ++*static_cast<char *>(request.payload.data());
    EXPECT(request.reply_to(request, static_cast<poold_channel *>(server)) == 0);
    return nullptr;
}

static void *call_for_ever(void *caller)
{
    poold::message request = filled('x');
    request.call(client, static_cast<poold_channel *>(caller), &request, -1);
    return nullptr;
}

static void calls()
{
    poold::channel_options options;
    options.mode = POOLD_SERVICE;
    poold::channel caller, server;
    poold::message one = filled('a'), request, other, reply;
    pthread_t thread;
    EXPECT(caller.open(client, "service", POOLD_SEND, options) == 0);
    EXPECT(one.call(client, caller, &one, 0) == POOLD_E_NO_SERVER && has(one, 'a'));
    EXPECT(server.open(client, "service", POOLD_RECV, options) == 0);
    poold_channel *serving = server, *calling = caller;
    EXPECT(pthread_create(&thread, nullptr, answer_one, serving) == 0);
    EXPECT(one.call(client, caller, &one, patience_ms) == 0 && has(one, 'b'));
    EXPECT(pthread_join(thread, nullptr) == 0);
    EXPECT(one.call(client, caller, &reply, 1) == POOLD_E_TIMEOUT && !one.payload);
    answer_one(serving);

    EXPECT(pthread_create(&thread, nullptr, call_for_ever, calling) == 0);
    EXPECT(request.receive(client, server, patience_ms) == 0 && has(request, 'x'));
    EXPECT(pthread_cancel(thread) == 0 && pthread_join(thread, nullptr) == 0);
    EXPECT(request.reply_to(request, server) == 0);

    poold::pending_call first, second;
    EXPECT(first.start(caller, &one, 0) == 0 && second.start(caller, &one, 0) == 0);
    EXPECT(request.receive(client, server, 0) == 0 && other.receive(client, server, 0) == 0);
    EXPECT(filled('2').reply_to(other, server) == 0);
    EXPECT(first.finish(client, &reply, 0) == POOLD_E_TIMEOUT && first.id());
    EXPECT(reply.receive_reply(client, caller, 0, 0) == 0 && reply.call_id() == second.id());
    EXPECT(has(reply, '2') && filled('1').reply_to(request, server) == 0);
    second = std::move(first);
    EXPECT(second.finish(client, &reply, 0) == 0 && has(reply, '1') && !second.id());
    EXPECT(second.finish(client, &reply, 0) == POOLD_E_INVALID);

    for (int i = 0; i < 300; i++) { /* more than may be in flight, unless each is cancelled */
        poold::pending_call dropped;
        EXPECT(dropped.start(caller, &one, 0) == 0 && request.receive(client, server, 0) == 0);
    }
    EXPECT(second.start(caller, &one, 0) == 0);
    server.close();
    EXPECT(second.finish(client, &reply, patience_ms) == POOLD_E_NO_SERVER && !second.id());
}

int main()
{
    EXPECT(poold_connect(nullptr, nullptr, &client) == 0);
    EXPECT(poold_open(client, "frames", &pool) == 0);
    headers_and_empty_messages();
    latest_value_and_peers();
    calls();
    poold_disconnect(client);
    return 0;
}
