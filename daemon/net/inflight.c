#include "daemon/net/inflight.h"

#include <assert.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/machine.h"
#include "daemon/base/timer.h"
#include "daemon/config/live.h"

#define RECHECK_MS 250

static struct list closed_sockets = LIST_INIT(closed_sockets);
static uv_timer_t timer;

void inflight_init(struct inflight *inflight, int socket, const struct outbox *outbox,
                   const struct user *user)
{
    *inflight = (struct inflight){
        .user = user ? user_ref(user->uid) : NULL, .outbox = outbox, .socket = socket};
    list_init(&inflight->in_user);
    if (inflight->user)
        list_append(&inflight->user->inflights, &inflight->in_user);
}

void inflight_add(struct inflight *inflight, size_t count)
{
    inflight->count += count;
    if (inflight->user)
        inflight->user->unread_fds += count;
}

static void mark_read(struct inflight *inflight)
{
    assert(!inflight->user || inflight->user->unread_fds >= inflight->count);
    if (inflight->user)
        inflight->user->unread_fds -= inflight->count;
    inflight->count = 0;
}

static void check_if_read(struct inflight *inflight)
{
    int unread = 0;
    /* The kernel reports 1 while it is freeing the last message. */
    if (inflight->count && (!inflight->outbox || outbox_is_empty(inflight->outbox)) &&
        ioctl(inflight->socket, SIOCOUTQ, &unread) == 0 && unread <= 1)
        mark_read(inflight);
}

static bool user_has_room(struct user *user, size_t count)
{
    uint64_t limit = live_config()->user_max_fds;
    if (user->unread_fds + count > limit) {
        list_for_each(struct inflight, inflight, &user->inflights, in_user)
            check_if_read(inflight);
    }
    return user->unread_fds + count <= limit;
}

int inflight_admit(struct inflight *inflight, size_t count, uint64_t receipt,
                   struct failure *failure)
{
    if (receipt && receipt == inflight->receipt)
        mark_read(inflight);
    if (inflight->count + count > LIMIT_UNREAD_FDS)
        check_if_read(inflight);
    if (inflight->count + count > LIMIT_UNREAD_FDS)
        return fail(failure, E_LIMIT, "this connection has %d descriptors that it has not read",
                    LIMIT_UNREAD_FDS);
    if (inflight->user && !user_has_room(inflight->user, count))
        return fail(failure, E_LIMIT,
                    "uid %u has %zu descriptors that it has not read, and the daemon's "
                    "user_max_fds is %" PRIu64,
                    inflight->user->uid, inflight->user->unread_fds, live_config()->user_max_fds);
    inflight->receipt = machine_random();
    return 0;
}

static void finish(struct inflight *inflight)
{
    mark_read(inflight);
    list_remove(&inflight->in_user);
    user_unref(inflight->user);
    close(inflight->socket);
}

static void recheck(uv_timer_t *handle)
{
    list_for_each(struct inflight, closed, &closed_sockets, link) {
        check_if_read(closed);
        if (closed->count)
            continue;
        finish(closed);
        list_remove(&closed->link);
        free(closed);
    }
    if (list_is_empty(&closed_sockets))
        uv_timer_stop(handle);
}

void inflight_end(struct inflight *inflight)
{
    inflight->outbox = NULL;
    if (inflight->user)
        check_if_read(inflight);
    struct inflight *closed = NULL;
    if (inflight->user && inflight->count)
        closed = malloc(sizeof *closed);
    if (!closed) {
        finish(inflight);
        return;
    }
    shutdown(inflight->socket, SHUT_RDWR);
    list_remove(&inflight->in_user);
    *closed = *inflight;
    list_append(&inflight->user->inflights, &closed->in_user);
    list_append(&closed_sockets, &closed->link);
    timer_repeat(&timer, recheck, RECHECK_MS);
}
