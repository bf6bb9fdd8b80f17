/* Queues the replies, with their descriptors, that a socket has not yet taken. */
#pragma once

#include "proto/base/list.h"
#include "proto/wire/socket.h"

struct outbox {
    struct list messages;
    size_t size; /* the memory that they take */
};

void outbox_init(struct outbox *outbox);
/* Takes over `fds`, which may be NULL. If memory ran out, it leaves them and returns false. */
bool outbox_add(struct outbox *outbox, const void *bytes, size_t size, struct descriptors *fds);
/* Sends what the socket takes. Returns 0, or an errno other than EAGAIN. */
int outbox_flush(struct outbox *outbox, int socket);
void outbox_clear(struct outbox *outbox);

static inline bool outbox_is_empty(const struct outbox *outbox)
{
    return list_is_empty(&outbox->messages);
}
