/* A direct pool's per_client_max, which each client applies to itself. */
#pragma once

#include "client/src/slots/acquire_request.h"

void request_settle(struct acquire_request *request, bool granted);
/* Counts the wish against the quotas of its direct pools, until it is settled. */
int request_admit(struct acquire_request *request);
/* Of a direct pool's quota, for a slot that has been handed to this client, or handed on. */
void pool_count_arrival(poold_pool *pool, poold_handle handle);
void pool_count_handoff(poold_pool *pool, poold_handle handle);
