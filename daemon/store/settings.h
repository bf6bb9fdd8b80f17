/* Saves and restores settings across a restart.
 *
 * Beside each setting, the store has the value that the config file gave it. A key that has changed
 * in the file since follows the file. Any other retains its value, which may be a live one. */
#pragma once

#include "daemon/config/key.h"
#include "proto/wire/reader.h"
#include "proto/wire/writer.h"

/* Writes the keys "settings" and "file". `in_file` has a value for each key of the table. */
void put_stored_settings(struct writer *writer, const struct key_table *table, const void *object,
                         const uint64_t *in_file);
/* Reads them back. A key that is not stored is left as it is in `object`. */
void get_stored_settings(struct reader reader, const struct key_table *table, void *object,
                         uint64_t *in_file);

/* These two save and restore the [daemon] section. */
void settings_save(void);
int settings_restore(void *block, struct reader reader);
