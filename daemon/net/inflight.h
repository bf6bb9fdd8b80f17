/* Counts the descriptors that have been sent on a connection, and may be unread. The kernel charges
 * those to the daemon, and past its limit no socket can pass any. So they are limited for each
 * connection and for each user. */
#pragma once

#include <stdint.h>

#include "daemon/model/user.h"
#include "daemon/net/outbox.h"

struct inflight {
    struct list in_user;
    struct list link;            /* among those that have outlived their connections */
    struct user *user;           /* NULL for an administrator */
    const struct outbox *outbox; /* NULL once the connection has ended */
    int socket;
    unsigned count; /* no more than this many are unread */
    uint64_t receipt;
};

void inflight_init(struct inflight *inflight, int socket, const struct outbox *outbox,
                   const struct user *user);
void inflight_add(struct inflight *inflight, size_t count);
/* Fails unless `count` more may be sent. `receipt` is what the request quotes, or 0.
 *
 * Each admission makes a new receipt, for the reply. Quoting it shows that the descriptors have
 * been read, which the socket alone cannot tell while other replies keep it from being empty. */
int inflight_admit(struct inflight *inflight, size_t count, uint64_t receipt,
                   struct failure *failure);
/* Closes the socket. If a user is charged for it, that waits until the peer has read or closed. */
void inflight_end(struct inflight *inflight);
