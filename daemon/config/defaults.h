/* What is served without --config: the usual file if it exists, else the built-in size classes. */
#pragma once

#include "daemon/config/load.h"

/* The growing size classes that are served when there is no file. */
struct config *config_builtin(struct config_error *error);
/* Without --config: the file at this user's default path if there is one, else config_builtin(). */
struct config *config_load_default(struct config_error *error);
struct config *config_load_for_user(uid_t user, struct config_error *error);
/* Where that user's file would be. False if the environment names no folder, or it is too long. */
bool config_default_path(uid_t user, char *out, size_t size);
