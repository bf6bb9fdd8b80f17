/* An intent record says how far the daemon has come with a request that must not be applied twice.
 * It is in the store from before the request's first effect until its reply is in the socket.
 *
 * A request is a series of steps, each on one slot, and the daemon takes one step at a time. So the
 * next daemon finds at most one intent in mid-step. It finishes or undoes that step before it
 * serves anyone (startup/repair_ledgers.h). A request that is repeated continues from `done`. */
#pragma once

#include "daemon/model/client.h"
#include "proto/ledger/envelope.h"
#include "proto/ledger/handoff.h"

enum intent_step {
    STEP_NONE,
    STEP_RELEASE,
    STEP_OFFER,
    STEP_SHARE,
    STEP_SEND,
    STEP_ARRIVAL,
    STEP_JOIN,
};

struct intent {
    uint64_t client_id;
    uint32_t id;
    uint16_t owner;
    uint16_t site;
    uint32_t done;  /* how many steps are finished */
    int32_t error;  /* of the first refused release, whose handle is in `value` */
    uint64_t value; /* whatever the method needs to answer again */
    int32_t delay_ms;
    uint32_t channel;

    /* These describe the step that is under way. */
    uint32_t step;
    uint32_t position;
    uint32_t references; /* in `handles`, once a share can no longer be undone */
    uint64_t handle;
    uint64_t length;
    uint64_t word, message, tag, provenance, released, deadline; /* its record before the step */
    uint64_t count;        /* before the step, the count that it adds to: hand-offs or broadcasts */
    uint64_t last_refusal; /* top half: 1 + the last refused step; bottom half: how many were */
    uint64_t has_envelope; /* a broadcast's follows its references in `handles` */
    uint64_t spare;

    /* The next daemon ignores these two. */
    struct list link;
    bool is_answered; /* but the reply is still in the outbox */

    uint64_t handles[]; /* what has arrived; or a share's references */
};

static_assert(offsetof(struct intent, handles) == 176, "stored format");

#define INTENT_HANDLES_WITH_ENVELOPE \
    (LIMIT_SUBSCRIBERS + sizeof(struct envelope) / sizeof(uint64_t))

/* Stores a new intent for the client's request, with room for `handles`. May return NULL. */
struct intent *intent_new(const struct client *client, uint32_t id, size_t handles);
/* Takes the intent that the previous daemon left for a repeated request, or returns NULL. */
struct intent *intent_take_inherited(struct client *client, uint32_t id);
size_t intent_capacity(const struct intent *intent);
void intent_free(struct intent *intent);
/* Frees the intents whose replies were in the outbox. Call it when that has emptied. */
void intents_end_answered(struct client *client);
/* Frees the inherited intents whose ids are not listed, because their replies did arrive. */
void intents_end_except(struct client *client, msgpack_object_array ids);
void intents_end_all(struct client *client);

/* Begins a step that releases the handle or hands it off. Call it before the swap. */
void intent_begin_giving(struct intent *intent, enum intent_step step,
                         const struct ledger_context *context, const struct slot_message *message);
/* Begins a step that takes the slot in transit at this index. Call it before the swap. */
void intent_begin_taking(struct intent *intent, const struct ledger_context *context,
                         uint32_t index);
/* Begins a step that joins the readers of a shared slot. */
void intent_begin_joining(struct intent *intent, const struct ledger_context *context,
                          const struct slot_message *shared);
/* Keeps the envelope of the broadcast that is about to begin. The second returns it, or NULL. */
void intent_keep_envelope(struct intent *intent, const struct envelope *envelope);
const struct envelope *intent_envelope(const struct intent *intent);
/* This is the ledger context's `shared` hook. */
void intent_on_shared(const struct ledger_context *context, const uint64_t *references,
                      size_t count);
/* Returns true if the arrival or the broadcast that is under way has been counted. */
bool intent_is_counted(const struct intent *intent, const struct ledger_context *context);
/* Records a refused release, before its step ends. Recording it again changes nothing. */
void intent_refuse(struct intent *intent, uint64_t handle, int error);
/* Ends the step, if one was begun, and counts it if `is_done`. */
void intent_end_step(struct intent *intent, bool is_done);
