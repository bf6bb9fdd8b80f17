#include "daemon/net/inflight.h"

#include <inttypes.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/machine.h"
#include "daemon/config/live.h"

#define RECHECK_MS 250

/* A flight that has outlived its connection. */
struct remnant {
    struct flight flight;
    struct list link;
};

static struct list remnants = LIST_INIT(remnants);
static uv_timer_t timer;

void flights_start(void)
{
    uv_timer_init(uv_default_loop(), &timer);
}

void flight_init(struct flight *flight, int socket, const struct outbox *outbox,
                 const struct user *user)
{
    *flight = (struct flight){
        .user = user ? user_ref(user->uid) : NULL, .outbox = outbox, .socket = socket};
    list_init(&flight->in_user);
    if (flight->user)
        list_append(&flight->user->flights, &flight->in_user);
}

void flight_add(struct flight *flight, size_t count)
{
    flight->count += count;
    if (flight->user)
        flight->user->unread_fds += count;
}

static void land(struct flight *flight)
{
    if (flight->user)
        flight->user->unread_fds -= flight->count;
    flight->count = 0;
}

static void land_if_read(struct flight *flight)
{
    int unread = 0;
    /* 1 is the kernel's hold on a message that it is freeing. */
    if (flight->count && (!flight->outbox || outbox_is_empty(flight->outbox)) &&
        ioctl(flight->socket, SIOCOUTQ, &unread) == 0 && unread <= 1)
        land(flight);
}

static bool user_has_room(struct user *user, size_t count)
{
    uint64_t limit = setup_live()->user_max_fds;
    if (user->unread_fds + count > limit) {
        list_for_each(struct flight, flight, &user->flights, in_user)
            land_if_read(flight);
    }
    return user->unread_fds + count <= limit;
}

int flight_admit(struct flight *flight, size_t count, uint64_t receipt, struct failure *failure)
{
    if (receipt && receipt == flight->receipt)
        land(flight);
    if (flight->count + count > LIMIT_UNREAD_FDS)
        land_if_read(flight);
    if (flight->count + count > LIMIT_UNREAD_FDS)
        return fail(failure, E_LIMIT, "this connection has %d descriptors that it has not read",
                    LIMIT_UNREAD_FDS);
    if (flight->user && !user_has_room(flight->user, count))
        return fail(failure, E_LIMIT,
                    "uid %u has %zu descriptors that it has not read, and the daemon's "
                    "user_max_fds is %" PRIu64,
                    flight->user->uid, flight->user->unread_fds, setup_live()->user_max_fds);
    flight->receipt = machine_random();
    return 0;
}

static void finish(struct flight *flight)
{
    land(flight);
    list_remove(&flight->in_user);
    user_unref(flight->user);
    close(flight->socket);
}

static void recheck(uv_timer_t *handle)
{
    list_for_each(struct remnant, remnant, &remnants, link) {
        land_if_read(&remnant->flight);
        if (remnant->flight.count)
            continue;
        finish(&remnant->flight);
        list_remove(&remnant->link);
        free(remnant);
    }
    if (list_is_empty(&remnants))
        uv_timer_stop(handle);
}

void flight_end(struct flight *flight)
{
    flight->outbox = NULL;
    if (flight->user)
        land_if_read(flight);
    struct remnant *remnant = flight->user && flight->count ? malloc(sizeof *remnant) : NULL;
    if (!remnant) {
        finish(flight);
        return;
    }
    shutdown(flight->socket, SHUT_RDWR);
    list_remove(&flight->in_user);
    remnant->flight = *flight;
    list_append(&flight->user->flights, &remnant->flight.in_user);
    list_append(&remnants, &remnant->link);
    if (!uv_is_active((uv_handle_t *)&timer))
        uv_timer_start(&timer, recheck, RECHECK_MS, RECHECK_MS);
}
