#include "proto/ledger/journal.h"

#include <stdlib.h>
#include <string.h>

#define COUNT_BITS 40
#define COUNT_MASK ((UINT64_C(1) << COUNT_BITS) - 1)
#define ORDER_MASK 0xffffffu
#define FINDING_WORDS (sizeof(struct finding) / 8)

static uint32_t reports_used(const struct journal *journal)
{
    uint32_t used = atomic_load(&journal->reports_used);
    return used < JOURNAL_REPORTS ? used : JOURNAL_REPORTS;
}

static bool add_to_equal(struct journal *journal, uint64_t key)
{
    for (uint32_t i = 0, used = reports_used(journal); i < used; i++) {
        struct journal_report *cell = &journal->reports[i];
        uint64_t state = atomic_load(&cell->state);
        /* The order in `state` makes the swap fail if the cell has been used again since. */
        while (state & COUNT_MASK && atomic_load(&cell->key) == key)
            if (atomic_compare_exchange_weak(&cell->state, &state, state + 1))
                return true;
    }
    return false;
}

static bool add_new(struct journal *journal, uint64_t key, const struct finding *finding)
{
    uint64_t words[FINDING_WORDS];
    memcpy(words, finding, sizeof words);
    uint64_t order = atomic_fetch_add(&journal->order, 2) | 1; /* odd, so never 0 */
    for (uint32_t i = 0; i < JOURNAL_REPORTS; i++) {
        struct journal_report *cell = &journal->reports[i];
        uint64_t empty = 0;
        if (atomic_load(&cell->state) ||
            !atomic_compare_exchange_strong(&cell->state, &empty, order << COUNT_BITS))
            continue;
        atomic_raise(&journal->reports_used, i + 1);
        atomic_store(&cell->key, key);
        for (size_t word = 0; word < FINDING_WORDS; word++)
            store_relaxed(&cell->finding[word], words[word]);
        /* Publishes the finding to journal_drain(). */
        atomic_store(&cell->state, order << COUNT_BITS | 1);
        return true;
    }
    return false;
}

void journal_file(struct journal *journal, const struct ledger *ledger, uint16_t owner,
                  const struct finding *finding)
{
    struct ledger_header *header = ledger->header;
    uint64_t key = finding_key(finding);
    if (!add_to_equal(journal, key) && !add_new(journal, key, finding))
        atomic_fetch_add(&header->unjournaled[finding->event], 1);

    /* The daemon clears these flags in the opposite order, before it drains. If the client is
     * killed before setting them, its journal is drained when its connection ends. */
    _Atomic uint64_t *reporters = &header->reporters[owner % REPORTER_BITS / 64];
    uint64_t bit = UINT64_C(1) << owner % 64;
    if (!(atomic_load(reporters) & bit))
        atomic_fetch_or(reporters, bit);
    if (!atomic_load(&header->reported))
        atomic_store(&header->reported, 1);
}

static int oldest_first(const void *left, const void *right)
{
    const struct journal_entry *a = left, *b = right;
    return (a->age < b->age) - (a->age > b->age);
}

size_t journal_drain(struct journal *journal, struct journal_entry out[JOURNAL_REPORTS])
{
    size_t count = 0;
    for (uint32_t i = 0, used = reports_used(journal); i < used; i++) {
        struct journal_report *cell = &journal->reports[i];
        if (!(atomic_load(&cell->state) & COUNT_MASK))
            continue;
        uint64_t words[FINDING_WORDS];
        for (size_t word = 0; word < FINDING_WORDS; word++)
            words[word] = load_relaxed(&cell->finding[word]);
        uint64_t state = atomic_exchange(&cell->state, 0);
        memcpy(&out[count].finding, words, sizeof words);
        out[count].count = state & COUNT_MASK;
        out[count++].age = (uint32_t)(state >> COUNT_BITS);
    }
    uint32_t now = atomic_load(&journal->order);
    for (size_t i = 0; i < count; i++)
        out[i].age = (now - out[i].age) & ORDER_MASK;
    qsort(out, count, sizeof *out, oldest_first);
    return count;
}

void journal_publish_site(struct journal *journal, uint16_t id, uint32_t offset,
                          const struct site *site)
{
    _Atomic uint64_t *to = (_Atomic uint64_t *)(void *)(journal->text + offset);
    for (size_t i = 0; i < site_size(site) / 8; i++) {
        uint64_t word = 0;
        memcpy(&word, (const char *)site + i * 8, 8);
        store_relaxed(&to[i], word);
    }
    atomic_raise(&journal->sites_used, id + 1u);
    /* Publishes the text to journal_read_site(). */
    atomic_store(&journal->site_places[id], offset + 1);
}

bool journal_read_site(const struct journal *journal, uint16_t id, union site_buffer *out)
{
    uint32_t place = id && id < SITE_IDS ? atomic_load(&journal->site_places[id]) : 0;
    return place && place <= SITE_TEXT_BYTES &&
           site_copy(out, journal->text + place - 1, SITE_TEXT_BYTES - (place - 1));
}

struct journal_wait *journal_begin_wait(struct journal *journal, unsigned pool, uint16_t site,
                                        uint32_t count, uint32_t tick)
{
    for (size_t i = 0; i < JOURNAL_WAITS; i++) {
        struct journal_wait *wait = &journal->waits[i];
        uint64_t empty = 0;
        if (atomic_compare_exchange_strong(&wait->what, &empty, 1)) {
            atomic_store(&wait->since_tick, tick);
            atomic_store(&wait->what, (uint64_t)pool << 48 | (uint64_t)site << 32 | count);
            return wait;
        }
    }
    return NULL;
}

void journal_end_wait(struct journal_wait *wait)
{
    if (wait)
        atomic_store(&wait->what, 0);
}
