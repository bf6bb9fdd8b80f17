#include "client/src/connection/resume.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/src/base/descriptor.h"
#include "client/src/connection/output.h"

#define NOT_RESUMED "the connection to the daemon could not be resumed"

/* Call under both locks. */
static void put_resume_batch(struct connection *connection, struct writer *batch)
{
    output_begin_message(batch, 0, "resume"); /* no exchange has the id 0 */
    put_text(batch, "token", connection->token);
    put_uint(batch, "last_id", connection->last_id);
    put_array(batch, "unanswered");
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        if (exchange->send_state == SENT)
            put_uint(batch, NULL, exchange->id);
    output_end_message(batch);
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        output_add(batch, exchange);
}

static int connect_again(const struct sockaddr_un *address)
{
    int fd = descriptor_lift(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (fd < 0 ||
        (connect(fd, (const void *)address, sizeof *address) == 0 && fcntl(fd, F_SETFL, 0) == 0))
        return fd;
    close(fd);
    return -1;
}

/* Call under send_lock. The descriptor keeps its number, since other threads and a forked child
 * know the connection by it. */
static bool replace_socket(struct connection *connection, int fd)
{
    struct writer batch;
    pthread_mutex_lock(&connection->lock);
    connection_check_descriptors(connection);
    bool is_replaced = !connection->broken.code && dup3(fd, connection->fd, O_CLOEXEC) >= 0;
    if (is_replaced) {
        connection->epoch++;
        connection->is_down = false;
        connection_adopt_socket(connection);
        watch_socket(&connection->watch, connection->fd);
        put_resume_batch(connection, &batch);
    }
    pthread_mutex_unlock(&connection->lock);
    if (!is_replaced)
        return false;
    int error = output_send_batch(connection, &batch);
    if (error < 0) /* if a failed send has broken it already, that cause stands */
        connection_break(connection, E_DISCONNECTED,
                         error == E_SYSTEM ? NOT_RESUMED ": out of memory"
                                           : NOT_RESUMED ": it is not reading");
    return true;
}

bool resume_reconnect(struct connection *connection)
{
    forks_hold();
    int fd = connect_again(&connection->address);
    bool is_resumed = fd >= 0 && output_lock(connection, connection->timeout_ms);
    if (is_resumed) {
        is_resumed = replace_socket(connection, fd);
        output_unlock(connection);
    }
    if (fd >= 0)
        close(fd);
    forks_allow();
    return is_resumed;
}
