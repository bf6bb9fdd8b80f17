#include "client/src/connection/resume.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/src/connection/fork.h"
#include "client/src/connection/output.h"

#define NOT_RESUMED "the connection to the daemon could not be resumed"

void resume_mark_down(struct connection *connection)
{
    watch_socket(&connection->watch, -1);
    watch_set_polling(&connection->watch, true);
    shutdown(connection->fd, SHUT_RDWR);
    connection->is_down = true;
    connection->input_size = 0; /* half a reply is no reply */
    connection->frame = (struct frame){0};
    descriptors_close(&connection->fds);
}

void resume_mark_answered(struct connection *connection)
{
    connection->answered_epoch = connection->epoch;
    watch_set_polling(&connection->watch, false);
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        exchange->reconnect_deadline = 0;
}

/* Under both locks. */
static void put_resume_batch(struct connection *connection, struct writer *batch)
{
    writer_init(batch);
    put_array(batch, NULL);
    put_uint(batch, NULL, 0);
    put_uint(batch, NULL, 0); /* an id that no exchange has */
    put_text(batch, NULL, "resume");
    put_array(batch, NULL);
    put_map(batch, NULL);
    put_text(batch, "token", connection->token);
    put_uint(batch, "last_id", connection->last_id);
    put_array(batch, "unanswered");
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        if (exchange->send_state == SENT)
            put_uint(batch, NULL, exchange->id);
    while (batch->depth)
        put_end(batch);
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        output_add(batch, exchange);
}

static int connect_again(const struct connection *connection)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 ||
        (connect(fd, (const void *)&connection->address, sizeof connection->address) == 0 &&
         fcntl(fd, F_SETFL, 0) == 0))
        return fd;
    close(fd);
    return -1;
}

/* Under send_lock. The number stays, since other threads and a forked child know the link by it. */
static bool replace_socket(struct connection *connection, int fd)
{
    struct writer batch;
    pthread_mutex_lock(&connection->lock);
    bool is_replaced = !connection->broken.code && dup3(fd, connection->fd, O_CLOEXEC) >= 0;
    if (is_replaced) {
        connection->epoch++;
        connection->is_down = false;
        connection_set_read_timeout(connection);
        watch_socket(&connection->watch, connection->fd);
        put_resume_batch(connection, &batch);
    }
    pthread_mutex_unlock(&connection->lock);
    if (!is_replaced)
        return false;
    int error = output_send_batch(connection, &batch);
    if (error < 0) /* a send that failed has broken the link already, with its own cause */
        connection_break(connection, E_DISCONNECTED,
                         error == E_SYSTEM ? NOT_RESUMED ": out of memory"
                                           : NOT_RESUMED ": it is not reading");
    return true;
}

bool resume_reconnect(struct connection *connection)
{
    forks_hold();
    int fd = connect_again(connection);
    bool is_resumed = fd >= 0 && output_lock(connection, connection->timeout_ms);
    if (is_resumed) {
        is_resumed = replace_socket(connection, fd);
        pthread_mutex_unlock(&connection->send_lock);
    }
    if (fd >= 0)
        close(fd);
    forks_allow();
    return is_resumed;
}

void exchange_keep_orphan(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    /* A daemon whose state is not kept gets it on this socket, or never. */
    bool is_owed = !connection->broken.code &&
                   (connection->is_resumable ||
                    (exchange->send_state != SENT && !connection_is_absent(connection)));
    struct exchange *orphan = is_owed ? calloc(1, sizeof *orphan) : NULL;
    if (!orphan)
        return;
    writer_init(&orphan->request);
    put_packed(&orphan->request, exchange->request.bytes, exchange->request.size);
    orphan->id = exchange->id;
    orphan->connection = connection;
    orphan->send_state = exchange->send_state;
    orphan->notify_fd = -1;
    orphan->is_orphan = true;
    list_append(&exchange->node, &orphan->node); /* in its place */
    if (orphan->request.failed)
        exchange_free_orphan(orphan);
}
