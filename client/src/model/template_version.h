/* Each definition of a template that the daemon sends is a version. It never changes, so threads
 * use it without a lock, and one that has been replaced is retired; see retire.h. */
#pragma once

#include "client/src/model/pool.h"

struct template_version {
    struct retirement retirement;
    const poold_template *template;
    _Atomic uint64_t epoch; /* of the catalog, when this was last known to be current */
    uint64_t serial;
    uint16_t id;
    const void *bytes;
    size_t size;
    size_t slot_count;
    poold_pool *pools[]; /* the template's own pool, and then each part's; it pins them */
};

struct poold_template {
    struct list in_client;
    poold_client *client;
    unsigned opens; /* the program's, less its closes */
    char name[LIMIT_NAME + 1];
    _Atomic(struct template_version *) version; /* NULL once it is known to have been removed */
};

/* These need the catalog lock. The first makes `version`, which may be NULL, the current one. */
void template_replace_version(poold_template *template, struct template_version *version);
/* Retires the current versions that have slots in the pool. */
void templates_leave_pool(const poold_pool *pool);
void template_version_free(const poold_client *client, struct template_version *version);
