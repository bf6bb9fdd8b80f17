#include "daemon/net/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct unsent_reply {
    struct list link;
    struct descriptors fds;
    size_t sent;
    size_t size;
    char bytes[];
};

void outbox_init(struct outbox *outbox)
{
    list_init(&outbox->messages);
    outbox->size = 0;
}

bool outbox_add(struct outbox *outbox, const void *bytes, size_t size, struct descriptors *fds)
{
    struct unsent_reply *message = malloc(sizeof *message + size);
    if (!message)
        return false;
    *message = (struct unsent_reply){.size = size};
    if (fds) {
        message->fds = *fds;
        fds->count = 0;
    }
    memcpy(message->bytes, bytes, size);
    list_append(&outbox->messages, &message->link);
    outbox->size += sizeof *message + size;
    return true;
}

static void drop(struct outbox *outbox, struct unsent_reply *message)
{
    list_remove(&message->link);
    outbox->size -= sizeof *message + message->size;
    descriptors_close(&message->fds);
    free(message);
}

int outbox_flush(struct outbox *outbox, int socket)
{
    list_for_each(struct unsent_reply, message, &outbox->messages, link) {
        ssize_t sent = socket_send(socket, message->bytes + message->sent,
                                   message->size - message->sent, &message->fds);
        if (sent < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : errno;
        descriptors_close(&message->fds);
        message->sent += (size_t)sent;
        if (message->sent < message->size)
            break;
        drop(outbox, message);
    }
    return 0;
}

void outbox_clear(struct outbox *outbox)
{
    list_for_each(struct unsent_reply, message, &outbox->messages, link)
        drop(outbox, message);
}
