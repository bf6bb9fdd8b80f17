#include "proto/channel/lossy.h"

#include "proto/ledger/reference.h"

/* Returns the fewest readers of any of the pool's slots in the ring, or 0 if it has none. It stops
 * at a slot that has no more of them than the ring is long. */
static uint64_t least_readers(const struct channel_view *view, uint32_t ring, uint32_t length,
                              const struct ledger *ledger)
{
    uint64_t least = 0, position = 0, cell = 0;
    for (uint32_t ahead = 0; ahead < length && (!least || least > length) &&
                             ring_peek(view, ring, ahead, &position, &cell);
         ahead++) {
        uint32_t index = handle_index(ledger, cell);
        if (handle_pool(cell) != handle_pool(ledger->geometry.salt) ||
            !ledger_has_record(ledger, index))
            continue;
        uint64_t readers = record_readers(ledger, index);
        least = least && least < readers ? least : readers;
    }
    return least;
}

void lossy_survey_add(struct lossy_survey *survey, struct channel_view *view,
                      const struct ledger *ledger)
{
    if (view->mode == MODE_SERVICE ||
        !channel_has_carried(view, handle_pool(ledger->geometry.salt)))
        return;
    for_each_bit(ring, channel_open_rings(view) & ~channel_history_rings(view)) {
        if (atomic_load(&channel_ring(view, ring)->when_full) != WHEN_FULL_DROP_OLDEST)
            continue;
        uint32_t length = ring_length(view, ring);
        uint64_t readers = least_readers(view, ring, length, ledger);
        if (!readers)
            continue;
        if (!survey->view || readers < survey->least_readers)
            survey->least_readers = readers;
        survey->total += length;
        if (length > survey->length) {
            survey->view = view;
            survey->ring = ring;
            survey->length = length;
        }
    }
}

bool lossy_survey_can_free(const struct lossy_survey *survey)
{
    return survey->view && survey->least_readers <= survey->total;
}
