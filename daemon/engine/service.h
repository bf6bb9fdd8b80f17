/* Does the daemon's part in a service's calls, which proto/channel/calls.h describes. */
#pragma once

#include "daemon/model/endpoint.h"

/* Fails the calls that no server can answer any more, and wakes their callers. It may be called at
 * any time, and does nothing unless the channel is a service. */
void service_fail_lost_calls(struct channel *channel);
/* Drops the replies in a caller's ring whose calls have ended. The function above does this too. */
void service_drop_unwanted_replies(struct channel *channel, uint32_t ring);
/* Returns the call whose request is this handle, which it begins unless the last daemon has. It
 * returns 0 if the caller has too many. */
uint64_t service_begin_call(const struct endpoint *caller, uint64_t request);
