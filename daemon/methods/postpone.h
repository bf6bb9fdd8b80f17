/* Sets a request aside while something that it needs would block the loop: room in the fd store's
 * socket, or the lookup of a list's names.
 *
 * Its method fails with E_LATER, having changed nothing, and is later run again from the start.
 * The client's next requests wait behind it, so each of these waits has a limit. */
#pragma once

#include "daemon/config/key.h"
#include "daemon/net/call.h"

/* Serves the message again. `intent` is the one that the call had inherited, or NULL. */
typedef void postponed_fn(struct client *client, const char *bytes, size_t size,
                          struct intent *intent);

/* Call this after E_LATER. Returns DEFERRED, or an error. */
int call_postpone(struct call *call, postponed_fn *serve);
/* Returns true while a postponed request is being served again. */
bool postponed_is_running(void);
/* Does as config_key_set(), but gives E_LATER for a list with names that are yet to be looked up.
 */
int postponed_key_set(const struct config_key *key, void *object, const char *text,
                      struct failure *failure);
