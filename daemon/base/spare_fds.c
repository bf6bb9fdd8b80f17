#include "daemon/base/spare_fds.h"

#include <fcntl.h>
#include <unistd.h>

static int spares[SPARE_FDS];
static unsigned held, aside;

void spare_fds_keep(void)
{
    while (held + aside < SPARE_FDS && (spares[held] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        held++;
}

void spare_fds_lend(unsigned count)
{
    for (; count && held; count--)
        close(spares[--held]);
}

void spare_fds_set_aside(unsigned count)
{
    aside = count;
    if (held + aside > SPARE_FDS)
        spare_fds_lend(held + aside - SPARE_FDS);
    spare_fds_keep();
}

unsigned spare_fds_count(void)
{
    return held + aside;
}
