/* Serves `leaks` and `clear_leaks`. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/audit/leaks.h"
#include "daemon/base/failure.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "proto/base/clock.h"

#define REPLY_BYTES (UINT32_C(2) << 20)

struct listing {
    struct query query;
    bool one_pool;
    int64_t older_than_ms; /* -1: by each pool's leak_after */
};

static bool select_old(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    (void)index;
    const struct listing *listing = query_of(scan);
    if (listing->older_than_ms < 0)
        return slot_is_overdue(pool, word, scan->age);
    return word_is_held(word) && (int64_t)scan->age * TICK_MS >= listing->older_than_ms;
}

static int biggest_first(const void *left, const void *right)
{
    const struct leak *a = *(const struct leak *const *)left,
                      *b = *(const struct leak *const *)right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Returns the departed clients' leaks, biggest first, in an array that ends with NULL. */
static const struct leak **sort_departed(const char *pool)
{
    size_t count = 0;
    list_for_each(struct leak, leak, &departed_leaks, link)
        count++;
    const struct leak **sorted = calloc(count + 1, sizeof(const struct leak *));
    if (!sorted)
        return NULL;
    count = 0;
    list_for_each(struct leak, leak, &departed_leaks, link)
        if (!pool || strcmp(leak->pool, pool) == 0)
            sorted[count++] = leak;
    qsort(sorted, count, sizeof(const struct leak *), biggest_first);
    return sorted;
}

/* Merges the two sorted lists. Returns how many slots did not fit. */
static uint64_t put_leaks(struct writer *reply, const struct leak **departed,
                          const struct tally *living, const char *reason)
{
    uint64_t left_out = living->left_out;
    for (size_t i = 0; *departed || i < living->count;) {
        bool is_living = i < living->count &&
                         (!*departed || group_bytes(&living->groups[i]) >= (*departed)->bytes);
        if (reply->size > REPLY_BYTES) {
            if (is_living)
                left_out += living->groups[i++].count;
            else
                left_out += (*departed++)->count;
            continue;
        }
        put_map(reply, NULL);
        if (is_living) {
            put_text(reply, "pool", living->groups[i].pool->name);
            put_text(reply, "reason", reason);
            put_holder(reply, &living->groups[i++]);
        } else {
            put_fields(reply, (*departed++)->fields);
        }
        put_end(reply);
    }
    return left_out;
}

static void done(struct scan *scan)
{
    struct listing *listing = query_of(scan);
    const struct leak **departed = sort_departed(listing->one_pool ? scan->pools[0]->name : NULL);
    struct failure failure;
    struct writer *reply = &listing->query.reply;
    if (!departed) {
        fail_no_memory(&failure);
        query_fail(scan, &failure);
        return;
    }
    put_array(reply, "leaks");
    uint64_t left_out =
        put_leaks(reply, departed, &scan->tally, listing->older_than_ms < 0 ? "overdue" : "held");
    put_end(reply);
    put_uint(reply, "forgotten", left_out + totals->forgotten_leaks);
    free(departed);
    query_reply(scan);
}

int method_leaks(struct call *call)
{
    int64_t older_than_ms = get_int(call->args, "older_than_ms", 0, INT64_MAX, -1);
    struct listing *listing = query_new_for_argument(call, sizeof *listing);
    if (!listing)
        return call->failure->code;
    listing->one_pool = get_object(call->args, "pool");
    listing->older_than_ms = older_than_ms;
    listing->query.scan.select = select_old;
    return query_start(&listing->query, done, JOBS_ORDINARY);
}

int method_clear_leaks(struct call *call)
{
    uint64_t cleared = leaks_clear();
    audit_admin(call->client, NULL, "clear_leaks", "%" PRIu64 " slots", cleared);
    put_uint(call->result, "cleared", cleared);
    return 0;
}
