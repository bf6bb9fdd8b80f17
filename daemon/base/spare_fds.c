#include "daemon/base/spare_fds.h"

#include <fcntl.h>
#include <unistd.h>

static int spares[SPARE_FDS];
static unsigned held;

void spare_fds_keep(void)
{
    while (held < SPARE_FDS && (spares[held] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        held++;
}

void spare_fds_lend(unsigned count)
{
    for (; count && held; count--)
        close(spares[--held]);
}

unsigned spare_fds_count(void)
{
    return held;
}
