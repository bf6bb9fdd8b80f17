/* A deed: how far the daemon has come with a request that must not be applied twice. It is in the
 * store from before the request's first effect until its reply is in the socket.
 *
 * A request is a row of steps, each on one slot, and the daemon takes one step at a time. So a
 * successor finds at most one deed in mid-step. It finishes or undoes that step before it serves
 * anyone (repair.h), and a client that asks again is then served from `done` on. */
#pragma once

#include "daemon/model/client.h"
#include "proto/ledger/handoff.h"

enum deed_step {
    STEP_NONE,
    STEP_RELEASE,
    STEP_OFFER,
    STEP_SHARE,
    STEP_SEND,
    STEP_ARRIVAL,
};

struct deed {
    uint64_t client_id;
    uint32_t id;
    uint16_t owner;
    uint16_t site;
    uint32_t done;  /* steps */
    int32_t error;  /* of the first release that was refused, whose handle is the value */
    uint64_t value; /* the method's own: what it needs to answer again */
    int32_t delay_ms;
    uint32_t channel;

    /* The step that is under way. */
    uint32_t step;
    uint32_t position;
    uint32_t references; /* in `handles`, once a share can no longer be undone */
    uint64_t handle;
    uint64_t length;
    uint64_t word, parcel, tag, journey, released, deadline; /* its record before the step */
    uint64_t count;        /* likewise, the count that it adds to: of hand-offs, or of broadcasts */
    uint64_t last_refusal; /* 1 + its step:32 | how many up to there:32 */
    uint64_t spare[2];

    /* These mean nothing to a successor. */
    struct list link;
    bool is_answered; /* but the reply is still in the outbox */

    uint64_t handles[]; /* what has arrived; or a share's references */
};

static_assert(offsetof(struct deed, handles) == 176, "stored format");

/* Stores one for the client's request, with room for `handles`. NULL if memory ran out. */
struct deed *deed_new(const struct client *client, uint32_t id, size_t handles);
/* The inherited deed of a request that is being asked again, or NULL. */
struct deed *deed_take_inherited(struct client *client, uint32_t id);
/* Call when the client's outbox has emptied. */
void deeds_end_answered(struct client *client);
/* Ends the inherited deeds whose ids are not listed: their replies did arrive. */
void deeds_keep_only(struct client *client, msgpack_object_array ids);
void deeds_end_all(struct client *client);

/* Call before the party gives the handle up or away. */
void deed_depart(struct deed *deed, enum deed_step step, const struct party *party,
                 const struct parcel *parcel);
/* Call before the party takes the slot in transit that has this index. */
void deed_arrive(struct deed *deed, const struct party *party, uint32_t index);
/* Notes a release that is refused, before it is concluded. Noting it again changes nothing. */
void deed_refuse(struct deed *deed, uint64_t handle, int error);
/* Call after either. */
void deed_conclude(struct deed *deed, bool is_done);
/* The party hook. */
void deed_note_shared(const struct party *party, const uint64_t *references, size_t count);

/* Has the arrival or the broadcast that is under way been counted? */
bool deed_is_counted(const struct deed *deed, const struct party *party);
size_t deed_capacity(const struct deed *deed);
void deed_free(struct deed *deed);
