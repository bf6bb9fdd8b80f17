/* Finds the config for a daemon without --config: the usual file, or the built-in pools. */
#pragma once

#include "daemon/config/load.h"

/* Returns the growing size classes that are served when there is no file. */
struct config *config_builtin(struct config_error *error);
/* Loads what --config says: a path, "built-in", or NULL for this user's default. */
struct config *config_load_given(const char *given, struct config_error *error);
/* Loads the file at a user's default path if there is one, else config_builtin(). */
struct config *config_load_for_user(uid_t user, struct config_error *error);
/* Writes that path. Returns false if the environment names no folder, or it is too long. */
bool config_default_path(uid_t user, char *out, size_t size);
