#include "client/src/connection/resume.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/src/connection/fork.h"
#include "client/src/connection/output.h"

#define NOT_RESUMED "the connection to the daemon could not be resumed"

void resume_note_down(struct link *link)
{
    watch_socket(&link->watch, -1);
    watch_tick(&link->watch, true);
    shutdown(link->fd, SHUT_RDWR);
    link->is_down = true;
    link->input_size = 0; /* half a reply is no reply */
    link->frame = (struct frame){0};
    descriptors_close(&link->fds);
}

void resume_note_answer(struct link *link)
{
    link->answered_epoch = link->epoch;
    watch_tick(&link->watch, false);
    list_for_each(struct exchange, exchange, &link->exchanges, node)
        exchange->patience = 0;
}

/* Under both locks. */
static void gather(struct link *link, struct writer *batch)
{
    writer_init(batch);
    put_array(batch, NULL);
    put_uint(batch, NULL, 0);
    put_uint(batch, NULL, 0); /* an id that no exchange has */
    put_text(batch, NULL, "resume");
    put_array(batch, NULL);
    put_map(batch, NULL);
    put_text(batch, "token", link->token);
    put_uint(batch, "last_id", link->last_id);
    put_array(batch, "unanswered");
    list_for_each(struct exchange, exchange, &link->exchanges, node)
        if (exchange->progress == SENT)
            put_uint(batch, NULL, exchange->id);
    while (batch->depth)
        put_end(batch);
    list_for_each(struct exchange, exchange, &link->exchanges, node)
        outgoing_add(batch, exchange);
}

static int connect_again(const struct link *link)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, (const void *)&link->address, sizeof link->address) == 0 &&
                   fcntl(fd, F_SETFL, 0) == 0))
        return fd;
    close(fd);
    return -1;
}

/* Under send_lock. The number stays, since other threads and a forked child know the link by it. */
static bool replace_socket(struct link *link, int fd)
{
    struct writer batch;
    pthread_mutex_lock(&link->lock);
    bool is_replaced = !link->broken.code && dup3(fd, link->fd, O_CLOEXEC) >= 0;
    if (is_replaced) {
        link->epoch++;
        link->is_down = false;
        link_tune_socket(link);
        watch_socket(&link->watch, link->fd);
        gather(link, &batch);
    }
    pthread_mutex_unlock(&link->lock);
    if (!is_replaced)
        return false;
    int error = outgoing_send_batch(link, &batch);
    if (error < 0) /* a send that failed has broken the link already, with its own cause */
        link_break(link, E_DISCONNECTED,
                   error == E_SYSTEM ? NOT_RESUMED ": out of memory"
                                     : NOT_RESUMED ": it is not reading");
    return true;
}

bool resume_dial(struct link *link)
{
    forks_hold();
    int fd = connect_again(link);
    bool is_resumed = fd >= 0 && outgoing_lock(link, link->timeout_ms);
    if (is_resumed) {
        is_resumed = replace_socket(link, fd);
        pthread_mutex_unlock(&link->send_lock);
    }
    if (fd >= 0)
        close(fd);
    forks_allow();
    return is_resumed;
}

void resume_adopt_orphan(struct exchange *exchange)
{
    struct link *link = exchange->link;
    /* A daemon whose state is not kept gets it on this socket, or never. */
    bool is_owed = !link->broken.code &&
                   (link->is_kept || (exchange->progress != SENT && !link_is_absent(link)));
    struct exchange *orphan = is_owed ? calloc(1, sizeof *orphan) : NULL;
    if (!orphan)
        return;
    writer_init(&orphan->request);
    put_packed(&orphan->request, exchange->request.bytes, exchange->request.size);
    orphan->id = exchange->id;
    orphan->link = link;
    orphan->progress = exchange->progress;
    orphan->notify_fd = -1;
    orphan->is_orphan = true;
    list_append(&exchange->node, &orphan->node); /* in its place */
    if (orphan->request.failed)
        resume_free_orphan(orphan);
}
