/* Times poold through the library's exported functions, as a binding or a wrapper calls it. Nothing
 * that the header's macros do in the caller is used. */
#pragma once

#include "tests/bench/peers/peer.h"

void exported_run(poold_client *client, poold_pool *pool, const struct job *job);
