#include "tests/bench/harness/other_pools.h"

#include "tests/bench/harness/daemon.h"

/* huge_pages is left out, since it needs the machine to have reserved some. */
static const struct {
    const char *name;
    const char *settings;
} pools[] = {
    {"brokered", "mode = brokered"},
    {"strict", "audit = strict"},
    {"locked", "prefault = yes\nlock = yes"},
    {"fifo", "order = fifo"},
    {"quarantined", "quarantine = 1s"},
    {"expiring", "ttl = 1s\non_expiry = reuse"},
    {"rationed", "per_client_max = 2"},
    {"zeroed", "reset = zero"},
    {"hooked", ""},
    {"templated", ""},
};

void other_pools_write(FILE *config)
{
    for (size_t i = 0; i < sizeof(pools) / sizeof(*pools); i++)
        fprintf(config, "[pool %s]\nslot_size = 64\nslots = 16\n%s\n", pools[i].name,
                pools[i].settings);
    fprintf(config, "[template part]\npool = templated\n");
    fprintf(config, "[template whole]\npool = templated\nparts = part*2\n");
}

static void on_release(const poold_slot *slot, void *context)
{
    (void)context;
    *(char *)slot->data = 0;
}

void other_pools_visit(poold_client *client)
{
    poold_pool *pool;
    poold_template *whole;
    poold_slot slot;
    const poold_hooks hooks = {.size = sizeof(hooks), .release = on_release};
    daemon_check(poold_open(client, "hooked", &pool), "opening a neighbour");
    daemon_check(poold_set_hooks(pool, &hooks), "setting hooks");
    for (size_t i = 0; i < sizeof(pools) / sizeof(*pools); i++) {
        daemon_check(poold_open(client, pools[i].name, &pool), pools[i].name);
        daemon_check(poold_acquire(pool, &slot, 0), pools[i].name);
        daemon_check(poold_release(client, slot.handle), pools[i].name);
    }
    daemon_check(poold_template_open(client, "whole", &whole), "opening a template");
    daemon_check(poold_acquire_template(whole, &slot, NULL), "acquiring an assembly");
    daemon_check(poold_release(client, slot.handle), "releasing an assembly");
}
