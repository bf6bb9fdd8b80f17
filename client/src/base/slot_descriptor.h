/* The descriptors of a pool's slots that the program has asked for.
 *
 * Each comes from the daemon with a lease of its own, so the client's slots are not reissued while
 * anyone has a copy or a mapping of it, and nothing that is done to it can end the lease of the
 * library's mapping. A forked child has none of them, so that it does not prolong the lease. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "proto/base/list.h"

struct slot_descriptor {
    struct list link;
    int fd;
    dev_t device; /* with `inode`, shows whether the number is still this file's */
    ino_t inode;
    _Atomic bool is_open;
};

/* Call before the first adoption, and while forks are not held, since a fork may be waiting. */
void slot_descriptors_prepare(void);
/* Call these while forks are held. The first takes over `fd`. */
void slot_descriptor_adopt(struct slot_descriptor *descriptor, int fd);
void slot_descriptor_close(struct slot_descriptor *descriptor);
