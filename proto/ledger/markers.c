#include "proto/ledger/markers.h"

#include "proto/base/bounds.h"

#define PREFETCH_LEAST 4096 /* used slots: fewer records than that stay in a cache */
#define PREFETCH_AHEAD 2    /* marked groups */
#define PREFETCH_REACH 64   /* markers */

static _Atomic uint64_t *marker_above(const struct ledger *ledger, uint32_t layer, uint32_t index)
{
    return &ledger->markers[layer][index >> (MARKER_SHIFT * (layer + 1))];
}

static void set_layers(const struct ledger *ledger, uint32_t index, uint64_t token, bool all)
{
    uint32_t layer = 0;
    for (; layer < ledger->layers; layer++) {
        _Atomic uint64_t *marker = marker_above(ledger, layer, index);
        if (!all && atomic_load(marker) == MARKER_SET)
            break;
        atomic_store(marker, token);
    }
    while (layer-- > 0) {
        uint64_t expected = token;
        atomic_compare_exchange_strong(marker_above(ledger, layer, index), &expected, MARKER_SET);
    }
}

void markers_set(const struct ledger *ledger, uint32_t index, uint64_t token)
{
    set_layers(ledger, index, token, false);
}

void markers_repair(const struct ledger *ledger, uint32_t index, uint64_t token)
{
    /* A marker that holds a token is set again too. That thread may have searched the group before
     * this slot became free, and be about to clear the marker. */
    if (!markers_cover(ledger, index) || !markers_reach(ledger, index))
        set_layers(ledger, index, token, true);
}

bool markers_reach(const struct ledger *ledger, uint32_t index)
{
    for (uint32_t layer = 0; layer < ledger->layers; layer++)
        if (atomic_load(marker_above(ledger, layer, index)) == MARKER_CLEAR)
            return false;
    return true;
}

static uint32_t first_free_in_group(const struct ledger *ledger, uint32_t from)
{
    uint32_t end =
        (uint32_t)at_most(((from >> MARKER_SHIFT) + 1) << MARKER_SHIFT, ledger_frontier(ledger));
    for (uint32_t index = from; index < end; index++)
        if (word_state(ledger_raw_word(ledger, index)) == SLOT_FREE)
            return index;
    return NO_SLOT;
}

static bool covers_nothing(const struct ledger *ledger, uint32_t layer, uint32_t position)
{
    uint32_t first = position << MARKER_SHIFT;
    if (layer == 0)
        return first_free_in_group(ledger, first) == NO_SLOT;
    uint32_t end = (uint32_t)at_most(first + (1 << MARKER_SHIFT), ledger->marker_counts[layer - 1]);
    for (uint32_t child = first; child < end; child++)
        if (atomic_load(&ledger->markers[layer - 1][child]) != MARKER_CLEAR)
            return false;
    return true;
}

static void try_clear(const struct ledger *ledger, uint32_t layer, uint32_t position,
                      uint64_t token)
{
    _Atomic uint64_t *marker = &ledger->markers[layer][position];
    /* This is a swap, so that a token never replaces CLEAR without the layers above being set. */
    uint64_t seen = atomic_load(marker);
    if (seen == MARKER_CLEAR || !atomic_compare_exchange_strong(marker, &seen, token))
        return;
    if (covers_nothing(ledger, layer, position))
        atomic_compare_exchange_strong(marker, &token, MARKER_CLEAR);
}

/* Searches the markers of `layer` from the one above slot `from`, to the end of their group. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as there are layers
static uint32_t search(const struct ledger *ledger, uint32_t layer, uint32_t from, uint64_t token)
{
    unsigned shift = MARKER_SHIFT * (layer + 1);
    uint32_t position = from >> shift;
    uint32_t end =
        at_most(((position >> MARKER_SHIFT) + 1) << MARKER_SHIFT, ledger->marker_counts[layer]);
    for (; position < end; position++, from = position << shift) {
        if (atomic_load(&ledger->markers[layer][position]) == MARKER_CLEAR)
            continue;
        uint32_t found =
            layer ? search(ledger, layer - 1, from, token) : first_free_in_group(ledger, from);
        if (found != NO_SLOT)
            return found;
        if (from == position << shift || covers_nothing(ledger, layer, position))
            try_clear(ledger, layer, position, token);
    }
    return NO_SLOT;
}

void markers_prefetch(const struct ledger *ledger, uint32_t index)
{
    const _Atomic uint64_t *markers = ledger->markers[0];
    uint32_t position = index >> MARKER_SHIFT, used = ledger_frontier(ledger);
    if (used < PREFETCH_LEAST)
        return;
    uint32_t end = (uint32_t)at_most(position + PREFETCH_REACH, used >> MARKER_SHIFT);
    for (int marked = 0; marked < PREFETCH_AHEAD;
         marked += load_relaxed(&markers[position]) != MARKER_CLEAR)
        if (++position >= end)
            return;
    for (uint32_t i = 0; i < 1 << MARKER_SHIFT; i++)
        __builtin_prefetch(&ledger->records[(position << MARKER_SHIFT) + i]);
}

uint32_t markers_find(const struct ledger *ledger, uint32_t from, uint64_t token)
{
    if (from >= ledger->geometry.reserve)
        return NO_SLOT;
    return search(ledger, ledger->layers - 1, from, token);
}
