/* Derives a pool's defaults that depend on other keys, and checks the keys against each other. */
#pragma once

#include "daemon/config/pool_settings.h"

/* On failure, *bad_key is the key that the cause is about, and the settings are unchanged. A live
 * pool must have `reserve` marked in `given` first, or it would follow max_slots. */
bool pool_settings_finish(struct pool_settings *settings, enum pool_key *bad_key,
                          struct cause *cause);
