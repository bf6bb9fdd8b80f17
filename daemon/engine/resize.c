#include "daemon/engine/resize.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "daemon/base/bitmap.h"
#include "daemon/base/failure.h"
#include "daemon/base/machine.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/trim_check.h"
#include "daemon/model/publish.h"
#include "proto/base/bounds.h"
#include "proto/ledger/release.h"
#include "proto/ledger/wake.h"

/* The worker reads the pool's fixed fields and its extent, which do not change meanwhile. */
struct resize {
    uv_work_t work;
    struct pool *pool;
    resize_done_fn *done;
    uint32_t count;
    uint32_t changed;
    struct failure failure;

    uint32_t end; /* a growth fills every gap below this */
    bool lock;
    uint64_t bytes; /* what it and the other running growths need of the machine */
    uint64_t held;  /* what all pools had of it before */

    unsigned flags;
    uint64_t *present; /* a trim's new bitmap */
    bool is_strict;
    struct trim_check check;
};

static uint64_t growing_bytes;

static size_t bitmap_size(uint32_t slots)
{
    return (slots / 64 + 1) * sizeof(uint64_t);
}

/* Finds the next run of bits with `value`, from *to on. Returns false if none is below `end`. */
static bool next_run(const uint64_t *bits, bool value, uint32_t end, uint32_t *from, uint32_t *to)
{
    *from = bit_find(bits, *to, end, value);
    *to = bit_find(bits, *from, end, !value);
    return *from < end;
}

/* Returns the slot's offset in pages, rounded up. */
static uint64_t page_after(const struct pool *pool, uint64_t index)
{
    return (index * pool->settings.stride + pool->slots.page - 1) / pool->slots.page;
}

static uint64_t page_of(const struct pool *pool, uint64_t index)
{
    return index * pool->settings.stride / pool->slots.page;
}

struct growth resize_cost(const struct pool *pool, uint32_t count, uint64_t bytes)
{
    const struct extent *extent = &pool->extent;
    uint64_t page = pool->slots.page, pages_left = bytes / page;
    struct growth growth = {0};
    for (uint32_t from = 0, to = extent->dense; growth.slots < count;) {
        bool is_gap = next_run(extent->present, false, extent->end, &from, &to);
        uint64_t slots = count - growth.slots;
        if (is_gap && to - from < slots)
            slots = to - from;
        /* The pages at a gap's two ends are committed already, for its neighbours. */
        uint64_t first = page_after(pool, from), end = page_after(pool, from + slots);
        if (is_gap && end > page_of(pool, to))
            end = page_of(pool, to);
        uint64_t pages = end > first ? end - first : 0;
        if (pages > pages_left) {
            growth.slots += (uint32_t)((first + pages_left) * page / pool->settings.stride - from);
            growth.bytes += pages_left * page;
            break;
        }
        growth.slots += (uint32_t)slots;
        growth.bytes += pages * page;
        pages_left -= pages;
    }
    return growth;
}

/* Returns the bytes of the pages that the committed slots are on, as far as the kernel has them. */
static uint64_t slot_bytes(const struct pool *pool)
{
    const struct extent *extent = &pool->extent;
    uint64_t pages = 0, counted_to = 0, committed = memory_committed(&pool->slots);
    if (pool->slots.huge) /* none is ever given back */
        return committed;
    for (uint32_t from = 0, to = 0; next_run(extent->present, true, extent->end, &from, &to);) {
        pages += page_after(pool, to) -
                 (page_of(pool, from) > counted_to ? page_of(pool, from) : counted_to);
        counted_to = page_after(pool, to);
    }
    return at_most(committed, pages * pool->slots.page);
}

uint64_t resize_stray_bytes(const struct pool *pool)
{
    uint64_t committed = memory_committed(&pool->slots);
    return pool->slots.huge ? 0 : committed - at_most(committed, pool->extent.bytes);
}

/* A range of bytes in the ledger's file. */
struct range {
    size_t from, to;
};

/* Finds the records, or cold records, of slots that have never had memory. Nobody writes those.
 * The first is left out, since a search for a free slot reads it. */
static struct range unused_records(const struct pool *pool, bool cold)
{
    const struct ledger *ledger = &pool->ledger;
    const char *first = cold ? (char *)ledger->cold_records : (char *)ledger->records;
    size_t start = (size_t)(first - (char *)pool->ledger_memory.base);
    size_t size = cold ? sizeof *ledger->cold_records : sizeof *ledger->records;
    return (struct range){start + (pool->extent.high + 1) * size,
                          start + ledger->first_reference * size};
}

bool resize_has_stray_records(const struct pool *pool)
{
    struct range hot = unused_records(pool, false), cold = unused_records(pool, true);
    return memory_has_pages(&pool->ledger_memory, hot.from, hot.to) ||
           memory_has_pages(&pool->ledger_memory, cold.from, cold.to);
}

static void punch_records(const struct pool *pool)
{
    struct range hot = unused_records(pool, false), cold = unused_records(pool, true);
    memory_give_back(&pool->ledger_memory, hot.from, hot.to);
    memory_give_back(&pool->ledger_memory, cold.from, cold.to);
}

/* The last gap goes on to the end of the reserve. */
static void punch_gaps(const struct pool *pool, const uint64_t *present, uint32_t start)
{
    size_t stride = pool->ledger.geometry.stride;
    uint32_t high = pool->extent.high, from = 0;
    for (uint32_t to = start; next_run(present, false, high, &from, &to) && to < high;)
        memory_give_back(&pool->slots, from * stride, to * stride);
    memory_give_back(&pool->slots, at_most(from, high) * stride, pool->slots.size);
}

static int commit_run(struct resize *resize, uint32_t from, uint32_t to)
{
    const struct pool *pool = resize->pool;
    size_t stride = pool->ledger.geometry.stride;
    size_t records = (size_t)((char *)pool->ledger.records - (char *)pool->ledger_memory.base);
    struct failure *failure = &resize->failure;
    if (memory_commit(&pool->slots, from * stride, to * stride, failure) ||
        memory_commit(&pool->ledger_memory, records + from * sizeof(struct record),
                      records + to * sizeof(struct record), failure) ||
        (resize->lock && memory_lock(&pool->slots, from * stride, to * stride, failure)))
        return failure->code;
    return 0;
}

static void grow(uv_work_t *work)
{
    struct resize *resize = container_of(work, struct resize, work);
    const struct pool *pool = resize->pool;
    const struct extent *extent = &pool->extent;
    if (resize->bytes && machine_check_memory(resize->bytes, resize->held, "it", &resize->failure))
        return;
    uint32_t from = 0, to = extent->dense;
    while (next_run(extent->present, false, resize->end, &from, &to)) {
        if (commit_run(resize, from, to)) {
            punch_gaps(pool, extent->present, extent->dense);
            return;
        }
    }
    for (to = extent->dense; next_run(extent->present, false, resize->end, &from, &to);)
        for (uint32_t index = from; index < to; index++)
            slot_activate(&pool->ledger, index, WORKER_TOKEN);
    resize->changed = resize->count;
}

static bool may_deactivate(const struct resize *resize, uint32_t index, uint64_t word)
{
    const struct cold_record *cold_record = &resize->pool->ledger.cold_records[index];
    return word_state(word) == SLOT_FREE && !(resize->flags & TRIM_SPARE_CREATED &&
                                              load_relaxed(&cold_record->marks) & MARK_CREATED);
}

/* Returns true if every slot on the page where this one starts could be trimmed. */
static bool frees_a_page(const struct resize *resize, uint32_t index)
{
    const struct pool *pool = resize->pool;
    size_t stride = pool->ledger.geometry.stride, page = pool->slots.page;
    size_t start = index * stride / page * page;
    for (size_t other = start / stride; other * stride < start + page; other++)
        if (other < pool->extent.end && bit_is_set(resize->present, other) &&
            word_state(ledger_word(&pool->ledger, (uint32_t)other)) != SLOT_FREE)
            return false;
    return true;
}

static void trim(uv_work_t *work)
{
    struct resize *resize = container_of(work, struct resize, work);
    const struct pool *pool = resize->pool;
    const struct ledger *ledger = &pool->ledger;
    size_t checked_page = SIZE_MAX;
    bool page_can_go = true;
    for (uint32_t index = pool->extent.end; index-- > 0 && resize->changed < resize->count;) {
        uint64_t word = ledger_word(ledger, index);
        if (!bit_is_set(resize->present, index) || !may_deactivate(resize, index, word))
            continue;
        size_t page = index * ledger->geometry.stride / pool->slots.page;
        if (resize->flags & TRIM_WHOLE_PAGES && page != checked_page) {
            checked_page = page;
            page_can_go = frees_a_page(resize, index);
        }
        if ((page_can_go || index >= ledger_frontier(ledger)) &&
            slot_deactivate(ledger, index, word)) {
            bit_clear(resize->present, index);
            resize->changed++;
            if (resize->is_strict)
                trim_check_slot(&resize->check, ledger, index, word);
        }
    }
    if (resize->changed || !resize->count)
        punch_gaps(pool, resize->present, 0);
    if (!resize->count)
        punch_records(pool);
}

static void add_to_extent(const struct resize *resize, struct extent *extent)
{
    for (uint32_t index = extent->dense; index < resize->end; index++)
        bit_set(extent->present, index);
    extent->count += resize->changed;
    if (resize->end > extent->end)
        extent->end = resize->end;
    extent->dense = bit_find(extent->present, resize->end, extent->end, false);
}

static void remove_from_extent(const struct resize *resize, struct extent *extent)
{
    assert(extent->count >= resize->changed);
    memcpy(extent->present, resize->present, bitmap_size(extent->high));
    extent->count -= resize->changed;
    extent->trims++;
    while (extent->end && !bit_is_set(extent->present, extent->end - 1))
        extent->end--;
    extent->dense = bit_find(extent->present, 0, extent->end, false);
}

static uint64_t machine_bytes(const struct pool *pool, uint32_t count)
{
    return count * ((pool->slots.huge ? 0 : pool->settings.stride) + sizeof(struct record));
}

uint64_t resize_machine_bytes(void)
{
    uint64_t bytes = 0;
    for (unsigned id = 1; id < POOL_IDS; id++) {
        const struct pool *pool = pool_by_id(id);
        bytes += pool ? machine_bytes(pool, pool->extent.count) : 0;
    }
    return bytes;
}

static void save_resize_start(struct pool *pool)
{
    pool->totals->is_resizing = true;
    store_order();
    pool->totals->high = pool->extent.high;
    store_order();
}

static void save_resize_end(struct pool *pool)
{
    pool->totals->count = pool->extent.count;
    pool->totals->dense = pool->extent.dense;
    pool->totals->trims = pool->extent.trims;
    store_order();
    pool->totals->is_resizing = false;
}

static void finish(struct resize *resize)
{
    struct pool *pool = resize->pool;
    if (resize->changed && resize->present)
        remove_from_extent(resize, &pool->extent);
    else if (resize->changed)
        add_to_extent(resize, &pool->extent);
    if (resize->bytes)
        growing_bytes -= machine_bytes(pool, resize->count);
    save_resize_end(pool);
    pool->extent.resizing = false;
    pool->extent.changes++;
    pool_set_committed_bytes(pool, slot_bytes(pool));
    pool_publish(pool);
}

static void after_work(uv_work_t *work, int status)
{
    (void)status;
    struct resize *resize = container_of(work, struct resize, work);
    struct pool *pool = resize->pool;
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    finish(resize);
    trim_check_report(&resize->check, pool);
    wake_waiters(&daemon);
    resize->done(pool, resize->changed, resize->failure.code ? &resize->failure : NULL);
    pool_unref(pool);
    free(resize->present);
    free(resize);
}

static int plan_growth(struct resize *resize, struct failure *failure)
{
    struct extent *extent = &resize->pool->extent;
    uint32_t left = resize->count;
    uint32_t from = 0, to = extent->dense;
    resize->end = extent->high + left;
    while (left && next_run(extent->present, false, extent->high, &from, &to)) {
        uint32_t taken = to - from < left ? to - from : left;
        left -= taken;
        resize->end = left ? extent->high + left : from + taken;
    }
    resize->lock = resize->pool->settings.lock;
    if (extent->present && resize->end <= extent->high)
        return 0;

    size_t old_size = extent->present ? bitmap_size(extent->high) : 0;
    uint64_t *present = realloc(extent->present, bitmap_size(resize->end));
    if (!present)
        return fail_no_memory(failure);
    memset((char *)present + old_size, 0, bitmap_size(resize->end) - old_size);
    extent->present = present;
    resize->pool->ledger.bound = extent->high = resize->end;
    return 0;
}

static void start(struct resize *resize, uv_work_cb work)
{
    struct pool *pool = pool_ref(resize->pool);
    assert(!pool->extent.resizing);
    save_resize_start(pool);
    pool->extent.resizing = true;
    pool->extent.changes++;
    pool_publish(pool);
    uv_queue_work(uv_default_loop(), &resize->work, work, after_work);
}

int resize_grow(struct pool *pool, struct growth growth, resize_done_fn *done,
                struct failure *failure)
{
    struct resize *resize = malloc(sizeof *resize);
    if (!resize)
        return fail_no_memory(failure);
    *resize = (struct resize){.pool = pool, .count = growth.slots, .done = done};
    if (plan_growth(resize, failure)) {
        free(resize);
        return failure->code;
    }
    growing_bytes += machine_bytes(pool, growth.slots);
    resize->bytes = growing_bytes;
    resize->held = resize_machine_bytes();
    pool_set_committed_bytes(pool, pool->extent.bytes + growth.bytes);
    start(resize, grow);
    return 0;
}

int resize_grow_now(struct pool *pool, uint32_t count, struct failure *failure)
{
    struct resize resize = {.pool = pool, .count = count};
    if (plan_growth(&resize, failure))
        return failure->code;
    save_resize_start(pool);
    grow(&resize.work);
    finish(&resize);
    if (resize.failure.code)
        return fail(failure, resize.failure.code, "pool \"%s\": %s", pool->name,
                    resize.failure.message);
    return 0;
}

int resize_trim(struct pool *pool, uint32_t count, unsigned flags, resize_done_fn *done,
                struct failure *failure)
{
    size_t size = bitmap_size(pool->extent.high);
    struct resize *resize = malloc(sizeof *resize);
    uint64_t *present = calloc(1, size);
    if (!resize || !present) {
        free(resize);
        free(present);
        return fail_no_memory(failure);
    }
    if (pool->extent.present) /* it may never have had a slot */
        memcpy(present, pool->extent.present, size);
    *resize = (struct resize){.pool = pool,
                              .count = count,
                              .done = done,
                              .flags = flags,
                              .present = present,
                              .is_strict = pool->settings.strict};
    start(resize, trim);
    return 0;
}

int resize_restore(struct pool *pool, struct failure *failure)
{
    const struct pool_totals *stored = pool->totals;
    struct extent *extent = &pool->extent;
    if (!(extent->present = calloc(1, bitmap_size(stored->high))))
        return fail_no_memory(failure);
    pool->ledger.bound = extent->high = stored->high;
    extent->trims = stored->trims + stored->is_resizing;
    /* Only the ledger knows where the gaps are, and how far a change had come. */
    uint32_t known = stored->is_resizing ? 0 : stored->dense;
    uint32_t end = stored->is_resizing || stored->count != known ? stored->high : known;
    for (uint32_t index = 0; index < end; index++) {
        if (index >= known && word_state(ledger_word(&pool->ledger, index)) == SLOT_ABSENT)
            continue;
        bit_set(extent->present, index);
        extent->count++;
        extent->end = index + 1;
    }
    extent->dense = bit_find(extent->present, known, extent->end, false);
    return 0;
}

void resize_resume(struct pool *pool)
{
    if (pool->totals->is_resizing)
        punch_gaps(pool, pool->extent.present, 0);
    save_resize_end(pool);
    pool_set_committed_bytes(pool, slot_bytes(pool));
}

int resize_lock(struct pool *pool, bool locked, struct failure *failure)
{
    size_t stride = pool->settings.stride;
    const struct extent *extent = &pool->extent;
    int error = 0;
    for (uint32_t from = 0, to = 0;
         locked && !error && next_run(extent->present, true, extent->end, &from, &to);)
        error = memory_lock(&pool->slots, from * stride, to * stride, failure);
    if (!locked || error)
        memory_unlock(&pool->slots, 0, pool->slots.size);
    return error;
}
