/* Loads a config from a file or from text. Loading changes nothing in the daemon. */
#pragma once

#include "daemon/config/config.h"

/* docs/reference/config.md quotes this limit. */
#define CONFIG_FILE_MAX ((size_t)4 << 20)

/* The text is "file:line: cause", or "file: cause". */
struct config_error {
    char text[1024];
};

/* Each returns NULL and fills `error` on failure. Paths in a file are relative to its folder. */
struct config *config_parse(const char *path, const char *bytes, size_t size,
                            struct config_error *error);
struct config *config_load(const char *path, struct config_error *error);
