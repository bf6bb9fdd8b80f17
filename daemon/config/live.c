#include "daemon/config/live.h"

#include <unistd.h>

static struct config *file;
static struct config live;
static uid_t uid;

void live_config_replace(struct config *config)
{
    config_free(file);
    file = config;
    live = *config;
    uid = geteuid();
}

const struct config *live_config_as_loaded(void)
{
    return file;
}

struct config *live_config(void)
{
    return &live;
}

uid_t daemon_uid(void)
{
    return uid;
}
