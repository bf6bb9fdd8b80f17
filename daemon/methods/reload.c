/* Serves `reload`, which is answered once the file's pools have their slots, or cannot get them. */
#include <stdlib.h>

#include "daemon/config/live.h"
#include "daemon/engine/sizing.h"
#include "daemon/methods/methods.h"
#include "daemon/net/call.h"
#include "daemon/startup/apply_config.h"

struct reloading {
    struct pending pending;
    struct failure shortfall; /* the first thing that could not be applied */
    size_t unfinished;
    struct resize_request growths[];
};

static void finish_one(struct reloading *reloading)
{
    struct failure failure;
    struct writer reply;
    if (--reloading->unfinished)
        return;
    if (reloading->shortfall.code) {
        fail(&failure, reloading->shortfall.code, "the file is in force, but %s",
             reloading->shortfall.message);
        pending_fail(&reloading->pending, &failure);
    } else {
        pending_begin_reply(&reloading->pending, &reply);
        pending_reply(&reloading->pending, &reply, NULL);
    }
    free(reloading);
}

static void on_grown(struct resize_request *growth, struct pool *pool,
                     const struct failure *failure)
{
    (void)pool;
    struct reloading *reloading = growth->data;
    if (failure && !reloading->shortfall.code)
        reloading->shortfall = *failure;
    finish_one(reloading);
}

int method_reload(struct call *call)
{
    struct failure shortfall = {0};
    if (config_reload(call->client, &shortfall, call->failure))
        return call->failure->code;
    const struct config *file = live_config_as_loaded();
    struct reloading *reloading = pending_new(
        call, sizeof *reloading + file->pool_count * sizeof *reloading->growths, pending_ignore);
    if (!reloading)
        return call->failure->code;
    reloading->shortfall = shortfall;
    reloading->unfinished = 1;
    for (size_t i = 0; i < file->pool_count; i++) {
        struct pool *pool = pool_by_name(file->pools[i].name);
        uint32_t slots = (uint32_t)pool->settings.slots;
        if (pool->closing || pool->extent.count >= slots)
            continue;
        reloading->growths[i] = (struct resize_request){
            .kind = RESIZE_GROW_TO, .slots = slots, .done = on_grown, .data = reloading};
        reloading->unfinished++;
        sizing_request(pool, &reloading->growths[i]);
    }
    finish_one(reloading);
    return DEFERRED;
}
