/* Connecting, disconnecting, and setting a client's callbacks. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/src/channel/endpoint.h"
#include "client/src/connection/daemon_socket.h"
#include "client/src/connection/output.h"
#include "client/src/model/attach.h"
#include "client/src/model/retire.h"
#include "client/src/model/template.h"
#include "proto/base/cancel.h"
#include "proto/base/clock.h"

#define DEFAULT_TIMEOUT_MS 5000
#define RETRY_MS 10
#define HELLO_TRIES 16

static void on_restart(struct connection *connection)
{
    poold_client *client = container_of(connection, poold_client, connection);
    client->was_restarted = true;
    for (size_t id = 0; id <= UINT16_MAX; id++) /* this closes the fast paths */
        if (client->site_is_published[id])
            client->site_is_published[id] = false;
}

/* Does the work of MADV_WIPEONFORK where that is missing, as under gVisor. */
static void on_fork(struct connection *connection)
{
    poold_client *client = container_of(connection, poold_client, connection);
    if (client->is_ours)
        memset(client, 0, offsetof(poold_client, connection));
}

static const char *choose_name(const char *given)
{
    const char *name = secure_getenv("POOLD_CLIENT_NAME");
    if (name && *name)
        return name;
    return given ? given : program_invocation_short_name;
}

static int adopt_journal(poold_client *client, struct exchange *hello, int64_t asked_at)
{
    client->owner = (uint16_t)get_uint(hello->result, "owner", 1, OWNER_DAEMON - 1, 0);
    int64_t theirs = get_int(hello->result, "clock_ms", 0, INT64_MAX, asked_at), now = clock_ms();
    if (theirs < asked_at || theirs > now) /* another time namespace: err on the late side */
        client->clock_offset_ms = theirs - asked_at;
    int error = exchange_check_fds(hello, 1);
    if (error)
        return error;
    client->journal = mapping_of_file(hello->fds.fds[0], sizeof *client->journal, 0, ACCESS_WRITE);
    return client->journal ? 0 : E_SYSTEM;
}

static int say_hello(poold_client *client, const char *name)
{
    char short_name[LIMIT_NAME + 1] = "";
    struct exchange hello;
    memcpy(short_name, name, strnlen(name, LIMIT_NAME));
    exchange_begin(&hello, &client->connection, "hello");
    put_uint(&hello.request, "version", PROTOCOL_VERSION);
    put_uint(&hello.request, "journal", LAYOUT_VERSION);
    put_text(&hello.request, "name", short_name);
    put_bool(&hello.request, "resumable", true);
    int64_t asked_at = clock_ms();
    int error = exchange_run(&hello);
    uint64_t version = get_uint(hello.result, "version", 0, UINT32_MAX, 0);
    client->id = get_uint(hello.result, "client_id", 0, UINT64_MAX, 0);
    get_text(hello.result, "token", client->connection.token, sizeof client->connection.token);
    client->connection.is_resumable = get_bool(hello.result, "kept");
    if (!error && version != PROTOCOL_VERSION)
        error =
            error_format(E_VERSION, "the daemon speaks protocol version %u, and this library %d",
                         (unsigned)version, PROTOCOL_VERSION);
    if (!error && get_object(hello.result, "fds"))
        error = adopt_journal(client, &hello, asked_at);
    if (!error)
        error = exchange_check(&hello);
    exchange_end(&hello);
    return error;
}

static poold_client *client_new(int fd, int timeout_ms)
{
    poold_client *client = mapping_of_zeroes(sizeof *client, 0, offsetof(poold_client, connection));
    if (!client)
        return NULL;
    const char *on_misuse = secure_getenv("POOLD_ON_MISUSE");
    client->aborts_on_misuse = on_misuse && strcmp(on_misuse, "abort") == 0;
    client->is_ours = true;
    client->site_is_published[SITE_UNRECORDED] = true;
    connection_init(&client->connection, fd, timeout_ms);
    client->connection.on_restart = on_restart;
    client->connection.on_fork = on_fork;
    pthread_mutex_init(&client->catalog_lock, NULL);
    list_init(&client->open_pools);
    list_init(&client->lent_pools);
    list_init(&client->retired.pools);
    list_init(&client->retired.versions);
    list_init(&client->templates);
    pthread_mutex_init(&client->channels_lock, NULL);
    list_init(&client->channels);
    return client;
}

/* Call while forks are held. */
static void client_free(poold_client *client)
{
    DEFER_CANCEL();
    bool is_ours = client->is_ours; /* a child has none of the shared mappings */
    list_for_each(poold_channel, channel, &client->channels, in_client)
        channel_free(channel);
    templates_free(client);
    retired_free_all(client);
    list_for_each(poold_pool, pool, &client->open_pools, in_client)
        pool_free(pool);
    if (is_ours && client->journal) {
        client->journal->said_goodbye = true;
        munmap(client->journal, sizeof *client->journal);
    }
    if (is_ours && connection_has_descriptors(&client->connection))
        output_notify(&client->connection, "goodbye", NULL, 0);
    connection_destroy(&client->connection);
    mapping_free_zeroes(client, sizeof *client);
}

static int connect_once(const poold_connect_options *options, poold_client **out, bool *was_hung_up)
{
    DEFER_CANCEL();
    struct failure failure;
    struct sockaddr_un address;
    int timeout_ms = options->request_timeout_ms;
    int fd = daemon_socket_connect(options->socket_path, timeout_ms, &address, &failure);
    if (fd < 0)
        return error_from(&failure);
    MAPPING_GROUP();
    poold_client *client = client_new(fd, timeout_ms);
    if (!client) {
        close(fd);
        return E_SYSTEM;
    }

    client->connection.address = address;
    int error = say_hello(client, choose_name(options->name));
    *was_hung_up = error == E_DISCONNECTED;
    if (error)
        client_free(client);
    else
        *out = client;
    return error;
}

int poold_connect_with(const poold_connect_options *options, poold_client **out)
{
    poold_connect_options ours;
    int error = copy_sized(&ours, sizeof ours, options);
    if (error)
        return error;
    if (!out || ours.request_timeout_ms < 0 || ours.wait_ms < -1)
        return error_set(E_INVALID, "`out` is NULL, or a timeout is out of range");
    if (!ours.request_timeout_ms)
        ours.request_timeout_ms = DEFAULT_TIMEOUT_MS;
    *out = NULL;

    int hangups = 0;
    for (int64_t deadline = deadline_after(ours.wait_ms);;) {
        bool was_hung_up = false;
        forks_hold();
        error = connect_once(&ours, out, &was_hung_up);
        forks_allow();
        if (was_hung_up && ++hangups < HELLO_TRIES) /* the daemon may be restarting */
            continue;
        if ((error != E_DISCONNECTED && error != E_TIMEOUT) || !deadline_left(deadline))
            return error;
        if (poll(NULL, 0, RETRY_MS) < 0)
            return error_set_code(E_INTERRUPTED);
    }
}

int poold_connect(const char *socket_path, const char *name, poold_client **out)
{
    poold_connect_options options = {sizeof options, .socket_path = socket_path, .name = name};
    return poold_connect_with(&options, out);
}

void poold_disconnect(poold_client *client)
{
    if (!client)
        return;
    forks_hold();
    client_free(client);
    forks_allow();
}

uint64_t poold_client_id(const poold_client *client)
{
    return client ? client->id : 0;
}

int poold_on_wait(poold_client *client, poold_wait_fn *callback, void *context)
{
    int error = client_check(client);
    if (error)
        return error;
    client->connection.wait_callback = callback;
    client->connection.wait_context = context;
    return 0;
}

void poold_on_misuse(poold_client *client, poold_misuse_fn *callback, void *context)
{
    if (!client)
        return;
    client->on_misuse = callback;
    client->misuse_context = context;
}
