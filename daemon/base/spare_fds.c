#include "daemon/base/spare_fds.h"

#include <fcntl.h>
#include <unistd.h>

static int spares[SPARE_FDS + LOAD_FDS];
static unsigned held;
static bool are_aside;

static void hold(unsigned count)
{
    while (held < count && (spares[held] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        held++;
}

void spare_fds_keep(void)
{
    if (!are_aside)
        hold(SPARE_FDS);
}

void spare_fds_lend(unsigned count)
{
    for (; count && held; count--)
        close(spares[--held]);
}

void spare_fds_begin_load(void)
{
    hold(SPARE_FDS + LOAD_FDS);
    are_aside = held < SPARE_FDS + LOAD_FDS;
    spare_fds_lend(LOAD_FDS);
}

void spare_fds_end_load(void)
{
    are_aside = false;
    spare_fds_keep();
}

bool spare_fds_are_aside(void)
{
    return are_aside;
}

unsigned spare_fds_count(void)
{
    return held;
}
