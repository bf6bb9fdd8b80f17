/* A deed: how far the daemon has come with a request that must not be applied twice. It is in the
 * store from before the request's first effect until its reply is in the socket.
 *
 * A request is a row of steps, each on one slot, and the daemon takes one step at a time. So a
 * successor finds at most one deed in mid-step. It finishes or undoes that step before it serves
 * anyone (repair.h), and a client that asks again is then served from `done` on. */
#pragma once

#include "daemon/model/client.h"
#include "proto/ledger/handoff.h"

enum intent_step {
    STEP_NONE,
    STEP_RELEASE,
    STEP_OFFER,
    STEP_SHARE,
    STEP_SEND,
    STEP_ARRIVAL,
};

struct intent {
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
    uint64_t word, message, tag, provenance, released, deadline; /* its record before the step */
    uint64_t count;        /* likewise, the count that it adds to: of hand-offs, or of broadcasts */
    uint64_t last_refusal; /* 1 + its step:32 | how many up to there:32 */
    uint64_t spare[2];

    /* These mean nothing to a successor. */
    struct list link;
    bool is_answered; /* but the reply is still in the outbox */

    uint64_t handles[]; /* what has arrived; or a share's references */
};

static_assert(offsetof(struct intent, handles) == 176, "stored format");

/* Stores one for the client's request, with room for `handles`. NULL if memory ran out. */
struct intent *intent_new(const struct client *client, uint32_t id, size_t handles);
/* The inherited deed of a request that is being asked again, or NULL. */
struct intent *intent_take_inherited(struct client *client, uint32_t id);
/* Call when the client's outbox has emptied. */
void intents_end_answered(struct client *client);
/* Ends the inherited deeds whose ids are not listed: their replies did arrive. */
void intents_end_except(struct client *client, msgpack_object_array ids);
void intents_end_all(struct client *client);

/* Call before the party gives the handle up or away. */
void intent_begin_giving(struct intent *intent, enum intent_step step,
                         const struct ledger_context *context, const struct slot_message *message);
/* Call before the party takes the slot in transit that has this index. */
void intent_begin_taking(struct intent *intent, const struct ledger_context *context,
                         uint32_t index);
/* Notes a release that is refused, before it is concluded. Noting it again changes nothing. */
void intent_refuse(struct intent *intent, uint64_t handle, int error);
/* Call after either. */
void intent_end_step(struct intent *intent, bool is_done);
/* The party hook. */
void intent_on_shared(const struct ledger_context *context, const uint64_t *references,
                      size_t count);

/* Has the arrival or the broadcast that is under way been counted? */
bool intent_is_counted(const struct intent *intent, const struct ledger_context *context);
size_t intent_capacity(const struct intent *intent);
void intent_free(struct intent *intent);
