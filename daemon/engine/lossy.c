#include "daemon/engine/lossy.h"

#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_depths.h"
#include "proto/channel/lossy.h"

bool lossy_drop_one(struct pool *pool)
{
    struct lossy_survey survey = {0};
    depths_check(); /* a channel may have just begun to carry the pool */
    if (pool->has_lossy_receivers)
        list_for_each(struct channel, channel, &live_channels, link)
            lossy_survey_add(&survey, &channel->view, &pool->ledger);
    if (!lossy_survey_can_free(&survey))
        return false;
    struct daemon_channel_context daemon =
        channel_context_for(container_of(survey.view, struct channel, view), NULL, 0);
    return channel_drop_counted(&daemon.base, survey.ring) == 0;
}
