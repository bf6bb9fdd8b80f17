#include "daemon/engine/pool_context.h"

#include "daemon/audit/findings.h"
#include "daemon/engine/assembly.h"
#include "daemon/engine/fifo.h"
#include "daemon/model/intent.h"
#include "daemon/model/owners.h"

uint32_t pool_count_free(struct pool *pool, uint64_t enough)
{
    struct party daemon = pool_party(pool, NULL, 0);
    return slots_count_free(&daemon, enough < LIMIT_SLOTS ? (uint32_t)enough : LIMIT_SLOTS);
}

static void on_report(const struct party *party, const struct finding *finding)
{
    findings_record_for(party_pool(party), owners_find(party->owner), finding);
}

static bool on_ring(const struct party *party)
{
    pool_poke(party_pool(party));
    return true;
}

struct party pool_party(struct pool *pool, const struct client *client, uint16_t site)
{
    static const struct party_hooks hooks = {.report = on_report,
                                             .ring = on_ring,
                                             .freed = fifo_on_freed,
                                             .disband = assembly_disband,
                                             .move_parts = assembly_move,
                                             .shared = deed_note_shared};
    return (struct party){.ledger = &pool->ledger,
                          .hooks = &hooks,
                          .hints = pool->hints,
                          .token = DAEMON_TOKEN,
                          .owner = client ? client->owner : OWNER_DAEMON,
                          .site = site,
                          .is_daemon = true};
}
