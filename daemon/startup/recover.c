#include "daemon/startup/recover.h"

#include "daemon/audit/history.h"
#include "daemon/audit/leaks.h"
#include "daemon/engine/reaper.h"
#include "daemon/model/channel.h"
#include "daemon/model/intent.h"
#include "daemon/model/owners.h"
#include "daemon/startup/repair_ledgers.h"
#include "daemon/startup/restore.h"
#include "daemon/store/settings.h"

/* Nothing that a client or the next daemon could notice changes before all is restored. */
static int restore(struct failure *failure)
{
    bool failed =
        store_each_map(STORED_SETTINGS, settings_restore, failure) ||
        store_each_map(STORED_POOL, pool_restore, failure) ||
        store_each_struct(STORED_POOL_TOTALS, sizeof(struct pool_totals), pool_restore_totals,
                          failure) ||
        pools_restore_extents(failure) ||
        store_each_map(STORED_TEMPLATE, template_restore, failure) ||
        store_each_map(STORED_CHANNEL, channel_restore, failure) ||
        store_each_map(STORED_CLIENT, client_restore, failure) ||
        store_each_struct(STORED_SITE, sizeof(struct stored_site), site_restore, failure) ||
        store_each_map(STORED_ATTACHMENT, attachment_restore, failure) ||
        store_each_map(STORED_ENDPOINT, endpoint_restore, failure) ||
        store_each_struct(STORED_INTENT, sizeof(struct intent), intent_restore, failure) ||
        store_each_map(STORED_LEAK, leak_restore, failure) ||
        store_each_map(STORED_EVENT, history_restore, failure);
    return failed ? failure->code : 0;
}

int recover_state(struct failure *failure)
{
    if (restore(failure) || store_take_over(failure))
        return failure->code;
    fd_store_remove_untaken();
    totals->restarts++;
    owners_resume();
    pools_resume();
    list_for_each(struct channel, channel, &live_channels, link)
        channel_publish(channel);
    repair_ledgers();
    channels_resume();
    return 0;
}

void recover_clients(void)
{
    clients_announce_catalog();
    reaper_inherit_all();
}
