/* A call is a request that is being served, with its reply.
 *
 * A method reads `args`, and either returns an error, or writes its result's keys and returns 0, or
 * starts a pending call and returns DEFERRED. For E_LATER, see methods/postpone.h. A pending call
 * ends exactly once, whether or not its client is still there. */
#pragma once

#include "daemon/model/intent.h"
#include "proto/wire/socket.h"
#include "proto/wire/writer.h"

enum {
    DEFERRED = 1
};

struct call {
    struct client *client;
    const char *bytes; /* the whole request */
    size_t size;
    uint32_t id;
    bool wants_reply;
    bool is_report;        /* its reply goes through audit/privacy.h */
    struct intent *intent; /* or NULL; a pending call takes it over */
    struct reader args;
    struct failure *failure; /* the same as args.failure */
    struct writer *result;
    struct fields *error_fields; /* further keys of an error */
    struct descriptors fds;      /* to go with the result */
};

struct named_fd {
    const char *name;
    int fd;
};

struct pending {
    struct list link;
    struct client *client;
    uint32_t id;
    bool wants_reply;
    bool is_report;
    bool is_cancelled;
    struct intent *intent;
    /* This is called to end the call early, if the connection ends or the call is cancelled. If it
     * is NULL, the client's next request waits for this one, which must not take long. */
    void (*abandon)(struct pending *pending);
};

/* Returns the call's intent record, which is made with room for `handles` unless it is inherited.
 * Returns NULL, with the call's failure filled, on any failure so far. */
struct intent *call_begin_intent(struct call *call, size_t handles);
/* Call this when the reply has been sent, or is not going to be. `intent` may be NULL. */
void call_end_intent(struct intent *intent, struct client *client);

/* Returns a zeroed object of `size` bytes that begins with a struct pending, or NULL with
 * call->failure filled. The caller frees it with free() once the call has ended. */
void *pending_new(struct call *call, size_t size, void (*abandon)(struct pending *pending));
/* Starts a reply, to which the caller adds the result's keys. */
void pending_begin_reply(const struct pending *pending, struct writer *reply);
/* These four end the call. `fds` may be NULL. */
void pending_reply(struct pending *pending, struct writer *reply, struct descriptors *fds);
void pending_fail(struct pending *pending, const struct failure *failure);
/* Sends `keys` as the result, or with the failure if that has a code, and frees them. */
void pending_conclude(struct pending *pending, const struct failure *failure, struct writer *keys);
void pending_end(struct pending *pending);
/* Abandons the client's call with this id. Returns true if that has ended it. */
bool pending_cancel(struct client *client, uint32_t id);
/* This is the `abandon` of a call that has nothing to stop, and so runs to its end. */
void pending_ignore(struct pending *pending);

/* Call this before passing `count` descriptors. Adds a "receipt", unless too many are unread. */
int reply_admit_fds(struct writer *reply, struct client *client, size_t count, uint64_t receipt,
                    struct failure *failure);
/* Every reply to a request is sent here: filtered if it is a report, and through reply_fit(). Takes
 * over `fds`, which may be NULL. */
void reply_send(struct client *client, uint32_t id, struct writer *reply, bool is_report,
                struct descriptors *fds);
/* Admits copies of these descriptors, adds them to the result, and names them in its key "fds". */
int call_pass_copies(struct call *call, const struct named_fd *fds, size_t count, uint64_t receipt);
