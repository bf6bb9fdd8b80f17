/* Pools and templates in the store. */
#pragma once

#include "daemon/model/template.h"

/* For a new pool: its totals, its descriptors and its record. */
int pool_store(struct pool *pool, struct failure *failure);
/* Call after a change to its settings or its standing. */
void pool_save(struct pool *pool);
void pool_unstore(struct pool *pool);

int pool_restore(void *block, struct reader record);
int pool_restore_totals(void *block, struct failure *failure);
int pools_restore_extents(struct failure *failure);
/* Once all is restored: removes those that were half made or destroyed, and publishes the rest. */
void pools_resume(void);

/* Takes over the record of `old`, which may be NULL. */
int template_store(struct template *template, struct template *old, struct failure *failure);
void template_save(struct template *template);
void template_unstore(struct template *template);
int template_restore(void *block, struct reader record);
