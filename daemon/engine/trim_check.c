#include "daemon/engine/trim_check.h"

#include <stdlib.h>

#include "daemon/audit/audit.h"
#include "daemon/audit/findings.h"
#include "proto/ledger/guard.h"

#define LISTED_MOST 1024

/* Stands for a run of slots whose reports would be the same. */
struct damaged {
    struct finding finding;
    uint64_t count;
};

struct inspector {
    struct ledger_context context;
    struct trim_check *damage;
};

static void on_report(const struct ledger_context *context, const struct finding *finding)
{
    struct trim_check *damage =
        container_of((struct ledger_context *)context, struct inspector, context)->damage;
    if (!damage->found)
        damage->found = calloc(LISTED_MOST, sizeof *damage->found);
    if (!damage->found || damage->count == LISTED_MOST)
        damage->unlisted++;
    else if (damage->count &&
             finding_key(&damage->found[damage->count - 1].finding) == finding_key(finding))
        damage->found[damage->count - 1].count++;
    else
        damage->found[damage->count++] = (struct damaged){*finding, 1};
}

void trim_check_slot(struct trim_check *damage, const struct ledger *ledger, uint32_t index,
                     uint64_t word)
{
    static const struct ledger_hooks hooks = {.report = on_report};
    struct inspector inspector = {
        {.ledger = ledger, .hooks = &hooks, .owner = OWNER_DAEMON, .is_daemon = true}, damage};
    if (word_generation(word)) /* otherwise its cold record has never been touched */
        slot_check_poison(&inspector.context, index, word);
}

void trim_check_report(struct trim_check *damage, struct pool *pool)
{
    for (size_t i = 0; i < damage->count; i++)
        findings_record(pool, NULL, &damage->found[i].finding, damage->found[i].count);
    audit_count(EVENT_WRITE_AFTER_RELEASE, pool, damage->unlisted);
    free(damage->found);
}
