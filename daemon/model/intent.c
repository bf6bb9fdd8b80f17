#include "daemon/model/intent.h"

#include <string.h>

#include "daemon/model/channel.h"
#include "proto/ledger/classify.h"

static struct deed *stepping;

size_t deed_capacity(const struct deed *deed)
{
    return (store_size_of(deed) - sizeof *deed) / sizeof *deed->handles;
}

struct deed *deed_new(const struct client *client, uint32_t id, size_t handles)
{
    struct deed *deed = store_draft(sizeof *deed + handles * sizeof *deed->handles);
    if (!deed)
        return NULL;
    *deed = (struct deed){.client_id = client->id, .owner = client->owner, .id = id};
    list_init(&deed->link);
    store_commit(deed, STORED_DEED);
    return deed;
}

struct deed *deed_take_inherited(struct client *client, uint32_t id)
{
    list_for_each(struct deed, deed, &client->deeds, link) {
        if (deed->id == id && !deed->is_answered) {
            list_remove(&deed->link);
            return deed;
        }
    }
    return NULL;
}

void deed_free(struct deed *deed)
{
    list_remove(&deed->link);
    store_free(deed);
}

void deeds_end_answered(struct client *client)
{
    list_for_each(struct deed, deed, &client->deeds, link)
        if (deed->is_answered)
            deed_free(deed);
}

void deeds_keep_only(struct client *client, msgpack_object_array ids)
{
    list_for_each(struct deed, deed, &client->deeds, link) {
        uint32_t i = 0;
        while (i < ids.size && (ids.ptr[i].type != MSGPACK_OBJECT_POSITIVE_INTEGER ||
                                ids.ptr[i].via.u64 != deed->id))
            i++;
        if (i == ids.size)
            deed_free(deed);
    }
}

void deeds_end_all(struct client *client)
{
    deeds_keep_only(client, (msgpack_object_array){0});
}

static uint64_t count_for(const struct deed *deed, enum deed_step step, const struct party *party)
{
    const struct channel *channel = step == STEP_SEND ? channel_by_id(deed->channel) : NULL;
    if (step == STEP_ARRIVAL)
        return load_relaxed(&party->ledger->header->moves[party->owner % MOVE_COUNTERS].count);
    return channel ? load_relaxed(&channel->view.header->sent) : 0;
}

bool deed_is_counted(const struct deed *deed, const struct party *party)
{
    return count_for(deed, (enum deed_step)deed->step, party) != deed->count;
}

static void begin_step(struct deed *deed, enum deed_step step, const struct party *party)
{
    deed->site = party->site;
    deed->position = deed->done;
    deed->references = 0;
    deed->count = count_for(deed, step, party);
    store_order();
    deed->step = step;
    store_order();
    stepping = deed;
}

void deed_depart(struct deed *deed, enum deed_step step, const struct party *party,
                 const struct parcel *parcel)
{
    /* A step that is going to be refused changes nothing, and will be refused again. But the
     * release of a revoked slot frees it. */
    int error = slot_verify(party, parcel->handle, &deed->word);
    bool frees = error == E_REVOKED && step == STEP_RELEASE &&
                 word_state(deed->word) == SLOT_REVOKED && word_owner(deed->word) == party->owner;
    if (error && !frees)
        return;
    uint32_t index = handle_index(party->ledger, parcel->handle);
    const struct record *record = &party->ledger->records[index];
    deed->handle = parcel->handle;
    deed->length = parcel->length;
    deed->parcel = load_relaxed(&record->parcel);
    deed->tag = load_relaxed(&record->tag);
    deed->journey = load_relaxed(&record->journey);
    deed->released = load_relaxed(&record->released);
    deed->deadline =
        deed->word & FLAG_TIMED ? load_relaxed(&party->ledger->annexes[index].deadline) : 0;
    begin_step(deed, step, party);
}

void deed_arrive(struct deed *deed, const struct party *party, uint32_t index)
{
    deed->step = STEP_NONE; /* an earlier try may have lost its slot to another receiver */
    store_order();
    deed->word = ledger_word(party->ledger, index);
    deed->handle = deed->handles[deed->done] =
        handle_make(party->ledger, index, deed->word + WORD_GENERATION_ONE);
    if (word_is_in_transit(deed->word))
        begin_step(deed, STEP_ARRIVAL, party);
}

void deed_refuse(struct deed *deed, uint64_t handle, int error)
{
    uint64_t step = deed->done + UINT64_C(1);
    if (deed->last_refusal >> 32 == step)
        return;
    if (!deed->last_refusal) {
        deed->value = handle;
        deed->error = error;
    }
    store_order();
    deed->last_refusal = step << 32 | ((uint32_t)deed->last_refusal + 1);
}

void deed_conclude(struct deed *deed, bool is_done)
{
    store_order();
    deed->done += is_done;
    store_order();
    deed->step = STEP_NONE;
    store_order();
    stepping = NULL;
}

void deed_note_shared(const struct party *party, const uint64_t *references, size_t count)
{
    (void)party;
    if (!stepping || count > deed_capacity(stepping))
        return;
    memcpy(stepping->handles, references, count * sizeof *references);
    store_order();
    stepping->references = (uint32_t)count;
    store_order();
}
