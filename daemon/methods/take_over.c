/* Serves `take_over`, with which the last reader of a shared slot becomes its holder. */
#include "proto/ledger/take_over.h"

#include "daemon/engine/grant.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/pool_context.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/handle.h"
#include "proto/ledger/release.h"

static int take_slot(struct call *call, const struct ledger_context *context, uint64_t reference)
{
    const struct ledger *ledger = context->ledger;
    uint32_t index = handle_index(ledger, reference);
    struct slot_message message = slot_message(ledger, index, ledger_word(ledger, index));
    if (!ledger_is_reference(ledger, index))
        return fail(call->failure, E_INVALID, "the handle is no reference to a shared slot");
    int error = take_over_begin(context, reference, &index);
    if (!error) {
        intent_begin_taking(call->intent, context, index);
        error = take_over_finish(context, index, &message);
        intent_end_step(call->intent, !error);
    }
    if (error == E_BUSY)
        return fail(call->failure, error, "the slot has other readers");
    if (error)
        return fail_for_handle(call->failure, error, reference);
    handoff_count_arrival(call->client, message.handle);
    return 0;
}

int method_take_over(struct call *call)
{
    uint64_t reference = as_handle(get_object(call->args, "handle"), "handle", call->failure);
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    const struct intent *intent = call_begin_intent(call, 1);
    struct ledger_context context;
    if (!intent)
        return call->failure->code;
    if (handoff_context(call->client, reference, site, &context))
        return fail_for_handle(call->failure, E_INVALID, reference);
    if (require_writer(call, context_pool(&context)) ||
        (!intent->done && take_slot(call, &context, reference)))
        return call->failure->code;
    if (client_holds(call->client, reference))
        slot_release(&context, reference, NO_DELAY);
    grant_put_slots(call->result, intent->handles, 1, true, false);
    return 0;
}
