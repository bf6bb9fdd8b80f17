#include "daemon/model/intent.h"

#include <string.h>

#include "daemon/model/channel.h"
#include "proto/ledger/classify.h"

static struct intent *stepping;

size_t intent_capacity(const struct intent *intent)
{
    return (store_size_of(intent) - sizeof *intent) / sizeof *intent->handles;
}

struct intent *intent_new(const struct client *client, uint32_t id, size_t handles)
{
    struct intent *intent = store_draft(sizeof *intent + handles * sizeof *intent->handles);
    if (!intent)
        return NULL;
    *intent = (struct intent){.client_id = client->id, .owner = client->owner, .id = id};
    list_init(&intent->link);
    store_commit(intent, STORED_INTENT);
    return intent;
}

struct intent *intent_take_inherited(struct client *client, uint32_t id)
{
    list_for_each(struct intent, intent, &client->intents, link) {
        if (intent->id == id && !intent->is_answered) {
            list_remove(&intent->link);
            return intent;
        }
    }
    return NULL;
}

void intent_free(struct intent *intent)
{
    assert(intent != stepping);
    list_remove(&intent->link);
    store_free(intent);
}

void intents_end_answered(struct client *client)
{
    list_for_each(struct intent, intent, &client->intents, link)
        if (intent->is_answered)
            intent_free(intent);
}

void intents_end_except(struct client *client, msgpack_object_array ids)
{
    list_for_each(struct intent, intent, &client->intents, link) {
        uint32_t i = 0;
        while (i < ids.size && (ids.ptr[i].type != MSGPACK_OBJECT_POSITIVE_INTEGER ||
                                ids.ptr[i].via.u64 != intent->id))
            i++;
        if (i == ids.size)
            intent_free(intent);
    }
}

void intents_end_all(struct client *client)
{
    intents_end_except(client, (msgpack_object_array){0});
}

static uint64_t count_for(const struct intent *intent, enum intent_step step,
                          const struct ledger_context *context)
{
    const struct channel *channel = step == STEP_SEND ? channel_by_id(intent->channel) : NULL;
    if (step == STEP_ARRIVAL)
        return load_relaxed(&context->ledger->header->moves[context->owner % MOVE_COUNTERS].count);
    return channel ? load_relaxed(&channel->view.header->sent) : 0;
}

bool intent_is_counted(const struct intent *intent, const struct ledger_context *context)
{
    return count_for(intent, (enum intent_step)intent->step, context) != intent->count;
}

static void begin_step(struct intent *intent, enum intent_step step,
                       const struct ledger_context *context)
{
    assert(!stepping || stepping == intent);
    intent->site = context->site;
    intent->position = intent->done;
    intent->references = 0;
    intent->count = count_for(intent, step, context);
    store_order();
    intent->step = step;
    store_order();
    stepping = intent;
}

void intent_begin_giving(struct intent *intent, enum intent_step step,
                         const struct ledger_context *context, const struct slot_message *message)
{
    /* A step that is going to be refused changes nothing, and will be refused again. But the
     * release of a revoked slot frees it. */
    int error = slot_verify(context, message->handle, &intent->word);
    bool frees = error == E_REVOKED && step == STEP_RELEASE &&
                 word_state(intent->word) == SLOT_REVOKED &&
                 word_owner(intent->word) == context->owner;
    if (error && !frees)
        return;
    uint32_t index = handle_index(context->ledger, message->handle);
    const struct record *record = &context->ledger->records[index];
    intent->handle = message->handle;
    intent->length = message->length;
    intent->message = load_relaxed(&record->message);
    intent->tag = load_relaxed(&record->tag);
    intent->provenance = load_relaxed(&record->provenance);
    intent->released = load_relaxed(&record->released);
    intent->deadline = intent->word & FLAG_TIMED
                           ? load_relaxed(&context->ledger->cold_records[index].deadline)
                           : 0;
    begin_step(intent, step, context);
}

void intent_begin_taking(struct intent *intent, const struct ledger_context *context,
                         uint32_t index)
{
    intent->step = STEP_NONE; /* an earlier try may have lost its slot to another receiver */
    store_order();
    intent->word = ledger_word(context->ledger, index);
    intent->handle = intent->handles[intent->done] =
        handle_make(context->ledger, index, intent->word + WORD_GENERATION_ONE);
    if (word_is_in_transit(intent->word))
        begin_step(intent, STEP_ARRIVAL, context);
}

void intent_begin_joining(struct intent *intent, const struct ledger_context *context,
                          const struct slot_message *shared)
{
    intent->handle = shared->handle;
    intent->length = shared->length;
    begin_step(intent, STEP_JOIN, context);
}

void intent_keep_envelope(struct intent *intent, const struct envelope *envelope)
{
    intent->has_envelope = intent_capacity(intent) >= INTENT_HANDLES_WITH_ENVELOPE;
    if (intent->has_envelope)
        memcpy(intent->handles + LIMIT_SUBSCRIBERS, envelope, sizeof *envelope);
}

const struct envelope *intent_envelope(const struct intent *intent)
{
    return intent->has_envelope ? (const void *)(intent->handles + LIMIT_SUBSCRIBERS) : NULL;
}

void intent_refuse(struct intent *intent, uint64_t handle, int error)
{
    uint64_t step = intent->done + UINT64_C(1);
    if (intent->last_refusal >> 32 == step)
        return;
    if (!intent->last_refusal) {
        intent->value = handle;
        intent->error = error;
    }
    store_order();
    intent->last_refusal = step << 32 | ((uint32_t)intent->last_refusal + 1);
}

void intent_end_step(struct intent *intent, bool is_done)
{
    store_order();
    if (is_done)
        intent->done++;
    store_order();
    intent->step = STEP_NONE;
    store_order();
    stepping = NULL;
}

void intent_on_shared(const struct ledger_context *context, const uint64_t *references,
                      size_t count)
{
    (void)context;
    if (!stepping || count > intent_capacity(stepping))
        return;
    memcpy(stepping->handles, references, count * sizeof *references);
    store_order();
    stepping->references = (uint32_t)count;
    store_order();
}
