#include "daemon/config/defaults.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE_CLASS(size, slots, reserve)                                                  \
    "[pool size-" size "]\nslot_size = " size "\nslots = " #slots "\nreserve = " #reserve \
    "\nmax_slots = unlimited\nidle_timeout = 60s\n"

/* systemd/poold.conf spells out the same pools. */
// clang-format off
static const char builtin[] =
    "[daemon]\nmemory_budget = 50%\nauto_size_classes = yes\n"
    SIZE_CLASS("64", 1024, 262144)
    SIZE_CLASS("1k", 256, 262144)
    SIZE_CLASS("4k", 64, 262144)
    SIZE_CLASS("64k", 8, 16384)
    SIZE_CLASS("1m", 1, 1024)
    SIZE_CLASS("16m", 0, 64);
// clang-format on

struct config *config_builtin(struct config_error *error)
{
    struct config *config = config_parse("built-in pools", builtin, sizeof builtin - 1, error);

    if (config) {
        free(config->path);
        config->path = NULL;
    }
    return config;
}

bool config_default_path(uid_t user, char *out, size_t size)
{
    const char *config_home = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    int length = -1;

    if (user == 0)
        length = snprintf(out, size, "/etc/poold/poold.conf");
    else if (config_home && config_home[0] == '/') /* XDG says to ignore a relative path. */
        length = snprintf(out, size, "%s/poold/poold.conf", config_home);
    else if (home && home[0])
        length = snprintf(out, size, "%s/.config/poold/poold.conf", home);
    return length >= 0 && (size_t)length < size;
}

struct config *config_load_for_user(uid_t user, struct config_error *error)
{
    char path[PATH_MAX];
    struct stat status;

    /* A file that is there but cannot be read, or a dangling link, is an error to report. */
    if (config_default_path(user, path, sizeof path) && lstat(path, &status) == 0)
        return config_load(path, error);
    return config_builtin(error);
}

struct config *config_load_given(const char *given, struct config_error *error)
{
    if (!given)
        return config_load_for_user(geteuid(), error);
    return strcmp(given, "built-in") == 0 ? config_builtin(error) : config_load(given, error);
}
