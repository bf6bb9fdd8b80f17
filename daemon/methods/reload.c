/* Serves `reload`, which is answered once the file's pools have their slots, or cannot get them. */
#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/config/live.h"
#include "daemon/engine/sizing.h"
#include "daemon/methods/methods.h"
#include "daemon/net/call.h"
#include "daemon/startup/reload.h"

struct reloading {
    struct pending pending;
    struct reload_request request;
    struct failure shortfall; /* the first thing that could not be applied */
    size_t unfinished;
    struct resize_request *growths;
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
    free(reloading->growths);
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

static void on_reloaded(struct reload_request *request, const struct failure *failure,
                        const struct failure *shortfall)
{
    struct reloading *reloading = container_of(request, struct reloading, request);
    if (failure->code) {
        pending_fail(&reloading->pending, failure);
        free(reloading);
        return;
    }
    const struct config *file = live_config_as_loaded();
    reloading->shortfall = *shortfall;
    reloading->unfinished = 1;
    if (!(reloading->growths = calloc(file->pool_count + 1, sizeof *reloading->growths)))
        fail_no_memory(&reloading->shortfall);
    for (size_t i = 0; reloading->growths && i < file->pool_count; i++) {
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
}

int method_reload(struct call *call)
{
    struct reloading *reloading = pending_new(call, sizeof *reloading, pending_ignore);
    if (!reloading)
        return call->failure->code;
    reloading->request = (struct reload_request){.by = call->client, .done = on_reloaded};
    reload_start(&reloading->request);
    return DEFERRED;
}
