/* Settings as a request gives them: a map of keys to values, spelled as in the config file. */
#pragma once

#include "daemon/config/pool_settings.h"
#include "proto/wire/reader.h"

/* Reads a map of settings, spelled as in the config file, into `object` through `table`. Returns a
 * bit for each key that was set, and describes them in `text` as "key=value key=value". */
uint64_t definition_read(struct reader given, const struct key_table *table, void *object,
                         const char *section, char *text, size_t size);
/* Describes the settings' `keys` in the same form. Returns `text`. */
const char *definition_text(const struct pool_settings *settings, uint64_t keys, char *text,
                            size_t size);
