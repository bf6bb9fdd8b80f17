/* What is charged to one uid that is no administrator's. */
#pragma once

#include <sys/types.h>

#include "proto/base/list.h"

#define NO_USER ((uid_t)-1)

struct user {
    struct list link;
    unsigned refs;
    uid_t uid;
    size_t clients;
    size_t detached;       /* of those */
    struct list inflights; /* see flight.h */
    size_t unread_fds;
};

/* NULL if memory ran out. */
struct user *user_ref(uid_t uid);
/* Takes NULL. */
void user_unref(struct user *user);
