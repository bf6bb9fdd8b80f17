/* Serves `check`, which tests every invariant of every ledger, while clients go on using them.
 *
 * A live client may be stopped in the middle of a step, so what one can leave half done counts as a
 * problem only in a pool that no direct client has open. */
#include <stdarg.h>
#include <stdio.h>

#include "daemon/base/bitmap.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/resize.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/model/attachment.h"
#include "daemon/model/channel.h"
#include "daemon/model/owners.h"
#include "daemon/model/publish.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/guard.h"
#include "proto/ledger/reference.h"

#define PROBLEMS_LISTED 100

struct checking {
    struct query query;
    uint64_t problems;
    uint64_t slots;
    uint64_t stray_bytes;
    uint32_t changes; /* the pool's extent.changes when its check began; `opens` is from then too */
    uint64_t opens;
    bool is_quiet;
    uint16_t known_owner;
};

__attribute__((format(printf, 4, 5))) static void
problem(struct checking *checking, const struct pool *pool, uint32_t index, const char *format, ...)
{
    char text[256];
    if (checking->problems++ >= PROBLEMS_LISTED)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    put_map(&checking->query.reply, NULL);
    put_text(&checking->query.reply, "pool", pool->name);
    if (index != NO_SLOT)
        put_uint(&checking->query.reply, "slot", index);
    put_text(&checking->query.reply, "problem", text);
    put_end(&checking->query.reply);
}

static void check_header(struct scan *scan, struct pool *pool)
{
    struct checking *checking = query_of(scan);
    const struct ledger_header *header = pool->ledger.header;
    if (header->magic != LEDGER_MAGIC || header->version != LAYOUT_VERSION ||
        header->reserve != pool->settings.reserve)
        problem(checking, pool, NO_SLOT, "the ledger's header has been overwritten");
    if (atomic_load(&header->features) != pool_features(pool))
        problem(checking, pool, NO_SLOT, "the ledger's features differ from the pool's settings");
    if (atomic_load(&header->frontier) > pool->extent.high)
        problem(checking, pool, NO_SLOT, "the frontier is past the pool's %u slots",
                pool->extent.high);

    checking->changes = pool->extent.changes;
    checking->opens = pool->opens;
    checking->known_owner = OWNER_NONE;
    checking->is_quiet = true;
    list_for_each(struct attachment, attachment, &pool->attachments, in_pool)
        checking->is_quiet &= !attachment->direct;
    checking->slots += pool->extent.count;
    checking->stray_bytes += resize_stray_bytes(pool);
}

static void check_owner(struct checking *checking, struct pool *pool, uint32_t index, uint64_t word)
{
    uint16_t owner = word_owner(word);
    bool is_owned = (word_is_held(word) && (owner || word_state(word) != SLOT_PART)) ||
                    word_state(word) == SLOT_BUSY || word_state(word) == SLOT_SENDING;
    if (!is_owned && owner)
        problem(checking, pool, index, "it is %s, yet has an owner",
                slot_state_name(word_state(word)));
    if (!is_owned || (owner && owner == checking->known_owner))
        return;
    struct client *client = owners_find(owner);
    if (client && attachment_find(client, pool))
        checking->known_owner = owner;
    else
        problem(checking, pool, index, "it is %s by no client of this pool",
                slot_state_name(word_state(word)));
}

static void check_reference(struct checking *checking, struct pool *pool, uint32_t index,
                            uint64_t word)
{
    const struct ledger *ledger = &pool->ledger;
    uint64_t parent = atomic_load(&ledger->cold_records[index].parent);
    uint32_t slot = ledger_bytes_index(ledger, index);
    /* A reference that is still held may belong to a share that is half made, or being
     * reclaimed. */
    if (!word_is_in_transit(word) && (!checking->is_quiet || word_state(word) <= SLOT_FREE))
        return;
    uint64_t its = slot == NO_SLOT ? 0 : ledger_word(ledger, slot);
    if ((word_state(its) != SLOT_SHARED || handle_make(ledger, slot, its) != parent) &&
        ledger_word(ledger, index) == word)
        problem(checking, pool, index, "it is a reference to no shared slot");
}

static void check_slot(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct checking *checking = query_of(scan);
    const struct ledger *ledger = &pool->ledger;
    unsigned state = word_state(word);
    bool size_is_still = !pool->extent.resizing && pool->extent.changes == checking->changes;
    if (state >= SLOT_STATE_COUNT) {
        problem(checking, pool, index, "its state is unknown");
        return;
    }
    check_owner(checking, pool, index, word);
    if (state == SLOT_QUEUED && !channel_has_slot(pool, index, word) &&
        ledger_word(ledger, index) == word)
        problem(checking, pool, index, "it is queued, but in no channel");
    if (ledger_is_reference(ledger, index)) {
        check_reference(checking, pool, index, word);
        return;
    }
    if (size_is_still && bit_is_set(pool->extent.present, index) != (state != SLOT_ABSENT))
        problem(checking, pool, index, "it is %s, but has %s", slot_state_name(state),
                state == SLOT_ABSENT ? "memory" : "no memory");
    if (index >= ledger_frontier(ledger) && (state > SLOT_FREE || word_generation(word)))
        problem(checking, pool, index, "it has been used, but is past the frontier");
    if (state != SLOT_FREE)
        return;

    if (checking->is_quiet && pool->opens == checking->opens && size_is_still &&
        index < ledger_frontier(ledger) && !markers_reach(ledger, index))
        problem(checking, pool, index, "it is idle, but no search would find it");
    if (pool->settings.strict && !pool->extent.resizing) {
        struct ledger_context daemon = pool_context(pool, NULL, 0);
        slot_sweep_poison(&daemon, index, word);
        scan->budget -= (int64_t)(pool->settings.slot_size / 64);
    }
}

static void done(struct scan *scan)
{
    struct checking *checking = query_of(scan);
    put_end(&checking->query.reply);
    put_bool(&checking->query.reply, "ok", !checking->problems);
    put_uint(&checking->query.reply, "problem_count", checking->problems);
    put_uint(&checking->query.reply, "pools", scan->pool_count);
    put_uint(&checking->query.reply, "slots", checking->slots);
    put_uint(&checking->query.reply, "stray_bytes", checking->stray_bytes);
    query_reply(scan);
}

int method_check(struct call *call)
{
    struct checking *checking = query_new_for_argument(call, sizeof *checking);
    if (!checking)
        return call->failure->code;
    put_array(&checking->query.reply, "problems");
    checking->query.scan.whole = true;
    checking->query.scan.enter = check_header;
    checking->query.scan.visit = check_slot;
    return query_start(&checking->query, done, JOBS_ORDINARY);
}
