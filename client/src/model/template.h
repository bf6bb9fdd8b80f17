/* Templates that a client has open. What the daemon said of one is an edition, which never changes
 * and lasts until the client disconnects, so that threads use it with no lock. */
#pragma once

#include "client/src/model/client.h"

struct template_version {
    struct template_version *older;
    const poold_template *template;
    _Atomic uint64_t epoch; /* of the catalog, when this was last known to be current */
    uint64_t serial;
    uint16_t id;
    const void *bytes;
    size_t size;
    size_t slot_count;
    poold_pool *pools[]; /* its own, and each part's */
};

struct poold_template {
    struct list in_client;
    poold_client *client;
    char name[LIMIT_NAME + 1];
    _Atomic(struct template_version *) version;
};

void templates_free(poold_client *client);
int template_current_version(poold_template *template, const struct template_version **out);
int template_open_locked(poold_client *client, const char *name, poold_template **out);
