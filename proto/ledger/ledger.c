#include "proto/ledger/ledger.h"

struct layout {
    uint32_t layers;
    uint32_t marker_counts[MARKER_LAYERS];
    size_t markers[MARKER_LAYERS];
    size_t due, records, cold_records, template_counters, size;
};

static size_t place(struct layout *layout, size_t size)
{
    size_t at = layout->size;
    layout->size += (size + 127) & ~(size_t)127;
    return at;
}

/* Rounds up to whole chunks of due times, so that the references start a chunk of their own. */
static uint32_t whole_chunks(uint32_t records)
{
    return (((records - 1) >> DUE_SHIFT) + 1) << DUE_SHIFT;
}

static uint32_t references_for(uint32_t reserve)
{
    return reserve < LIMIT_REFERENCES / LIMIT_SUBSCRIBERS
               ? whole_chunks(reserve * LIMIT_SUBSCRIBERS)
               : LIMIT_REFERENCES;
}

static uint32_t records_for(uint32_t reserve)
{
    return whole_chunks(reserve) + references_for(reserve);
}

static struct layout layout_for(uint32_t reserve)
{
    struct layout layout = {.size = sizeof(struct ledger_header)};
    uint32_t count = reserve;
    do {
        count = ((count - 1) >> MARKER_SHIFT) + 1;
        layout.marker_counts[layout.layers++] = count;
    } while (count > 1 << MARKER_SHIFT && layout.layers < MARKER_LAYERS);

    for (uint32_t layer = layout.layers; layer-- > 0;)
        layout.markers[layer] = place(&layout, layout.marker_counts[layer] * sizeof(uint64_t));
    layout.due = place(&layout, (records_for(reserve) >> DUE_SHIFT) * sizeof(int64_t));
    layout.records = place(&layout, records_for(reserve) * sizeof(struct record));
    layout.cold_records = place(&layout, records_for(reserve) * sizeof(struct cold_record));
    layout.template_counters =
        place(&layout, (LIMIT_TEMPLATES + 1) * sizeof(struct template_counters));
    return layout;
}

size_t ledger_size(uint32_t reserve)
{
    return layout_for(reserve).size;
}

void ledger_attach(struct ledger *ledger, const struct geometry *geometry, void *memory, void *data)
{
    unsigned index_bits = WORD_GENERATION_SHIFT - HANDLE_POOL_BITS;
    while (UINT32_C(1) << index_bits < records_for(geometry->reserve))
        index_bits++;
    *ledger = (struct ledger){
        .generation_unit = UINT64_C(1) << (HANDLE_POOL_BITS + index_bits),
        .word_scale = UINT64_C(1) << (HANDLE_POOL_BITS + index_bits - WORD_GENERATION_SHIFT),
        .index_field = ((UINT64_C(1) << index_bits) - 1) << HANDLE_POOL_BITS,
        .index_limit = (uint64_t)geometry->reserve << HANDLE_POOL_BITS,
        .first_reference = whole_chunks(geometry->reserve),
        .reference_count = references_for(geometry->reserve),
        .data = data,
        .bound = geometry->reserve,
        .geometry = *geometry,
    };
    ledger->geometry.salt &= ~ledger->index_field;
    if (!memory)
        return;

    struct layout layout = layout_for(geometry->reserve);
    char *base = memory;
    ledger->header = memory;
    ledger->layers = layout.layers;
    for (uint32_t layer = 0; layer < layout.layers; layer++) {
        ledger->markers[layer] = (void *)(base + layout.markers[layer]);
        ledger->marker_counts[layer] = layout.marker_counts[layer];
    }
    ledger->due = (void *)(base + layout.due);
    ledger->records = (void *)(base + layout.records);
    ledger->cold_records = (void *)(base + layout.cold_records);
    ledger->template_counters = (void *)(base + layout.template_counters);
}

void gauge_add(struct gauge *gauge, int32_t change)
{
    /* `changes` goes up by 2, so that it still differs after a borrow from the value. */
    uint64_t step = (UINT64_C(2) << 32) + (uint64_t)(int64_t)change;
    int32_t value = (int32_t)(atomic_fetch_add(&gauge->level, step) + step);
    uint64_t peak = load_relaxed(&gauge->peak);
    for (int tries = 0; tries < SWAP_TRIES && value > 0 && (uint64_t)value > peak; tries++)
        if (atomic_compare_exchange_strong(&gauge->peak, &peak, (uint64_t)value))
            break;
}

void gauge_correct(struct gauge *gauge, uint64_t seen, uint32_t value)
{
    if ((uint32_t)seen != value)
        atomic_compare_exchange_strong(&gauge->level, &seen, (seen >> 32 << 32) | value);
}
