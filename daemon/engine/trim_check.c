#include "daemon/engine/trim_check.h"

#include <stdlib.h>

#include "daemon/audit/audit.h"
#include "daemon/audit/findings.h"
#include "proto/ledger/guard.h"

#define LISTED_MOST 1024

/* Stands for a run of slots whose reports would be the same. */
struct finding_run {
    struct finding finding;
    uint64_t count;
};

static void on_report(const struct ledger_context *context, const struct finding *finding)
{
    struct trim_check *check =
        container_of((struct ledger_context *)context, struct trim_check, context);
    if (!check->found)
        check->found = calloc(LISTED_MOST, sizeof *check->found);
    if (!check->found || check->count == LISTED_MOST)
        check->unlisted++;
    else if (check->count &&
             finding_key(&check->found[check->count - 1].finding) == finding_key(finding))
        check->found[check->count - 1].count++;
    else
        check->found[check->count++] = (struct finding_run){*finding, 1};
}

void trim_check_slot(struct trim_check *check, const struct ledger *ledger, uint32_t index,
                     uint64_t word)
{
    static const struct ledger_hooks hooks = {.report = on_report};
    check->context = (struct ledger_context){
        .ledger = ledger, .hooks = &hooks, .owner = OWNER_DAEMON, .is_daemon = true};
    if (word_generation(word)) /* otherwise its cold record has never been touched */
        slot_check_poison(&check->context, index, word);
}

void trim_check_report(struct trim_check *check, struct pool *pool)
{
    for (size_t i = 0; i < check->count; i++)
        findings_record(pool, NULL, &check->found[i].finding, check->found[i].count);
    audit_count(EVENT_WRITE_AFTER_RELEASE, pool, check->unlisted);
    free(check->found);
}
