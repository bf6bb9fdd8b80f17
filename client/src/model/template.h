/* The templates that a client has open. Each definition that the daemon sends is a version. That
 * never changes and lasts until the disconnect, so threads can use it without a lock. */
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
    poold_pool *pools[]; /* the template's own pool, and then each part's */
};

struct poold_template {
    struct list in_client;
    poold_client *client;
    char name[LIMIT_NAME + 1];
    _Atomic(struct template_version *) version;
};

void templates_free(poold_client *client);
/* Asks the daemon again if its catalog has changed. If that fails, *out is the last version. */
int template_current_version(poold_template *template, const struct template_version **out);
/* Needs the catalog lock. */
int template_open_locked(poold_client *client, const char *name, poold_template **out);
