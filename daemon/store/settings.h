/* Settings across a restart.
 *
 * Beside each setting, the store has what the file said of it. A key that the file has changed
 * since follows the file. Any other keeps its value, which may have been set live. */
#pragma once

#include "daemon/config/key.h"
#include "proto/wire/reader.h"
#include "proto/wire/writer.h"

/* The keys "settings" and "file". `in_file` has a value for each key of the table. */
void put_stored_settings(struct writer *saved, const struct key_table *table, const void *object,
                         const uint64_t *in_file);
/* A key that is not stored keeps the value that `object` has. */
void get_stored_settings(struct reader saved, const struct key_table *table, void *object,
                         uint64_t *in_file);

/* For [daemon]. */
void settings_save(void);
int settings_restore(void *block, struct reader saved);
