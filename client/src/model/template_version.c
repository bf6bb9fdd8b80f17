#include "client/src/model/template_version.h"

#include <stdlib.h>
#include <sys/mman.h>

void template_replace_version(poold_template *template, struct template_version *version)
{
    poold_client *client = template->client;
    struct template_version *old = atomic_exchange(&template->version, version);
    for (size_t i = 0; version && i < version->slot_count; i++)
        version->pools[i]->source_uses++;
    if (!old)
        return;
    for (size_t i = 0; i < old->slot_count; i++)
        if (--old->pools[i]->source_uses == 0)
            pool_report_use(old->pools[i]);
    retirement_begin(&client->retired, &client->retired.versions, &old->retirement);
}

void templates_leave_pool(const poold_pool *pool)
{
    list_for_each(poold_template, template, &pool->client->templates, in_client) {
        const struct template_version *version = template->version;
        bool uses_pool = false;
        for (size_t i = 0; version && i < version->slot_count; i++)
            uses_pool |= version->pools[i] == pool;
        if (uses_pool)
            template_replace_version(template, NULL);
    }
}

void template_version_free(const poold_client *client, struct template_version *version)
{
    if (client->is_ours && version->bytes)
        munmap((void *)version->bytes, version->size);
    for (size_t i = 0; i < version->slot_count && version->pools[i]; i++)
        retirement_unpin(&version->pools[i]->retirement);
    free(version);
}
