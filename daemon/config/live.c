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

const struct config *setup_file(void)
{
    return file;
}

struct config *setup_live(void)
{
    return &live;
}

uid_t setup_uid(void)
{
    return uid;
}
