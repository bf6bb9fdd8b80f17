/* Counts what is charged to each uid that is not an administrator's. */
#pragma once

#include <sys/types.h>

#include "proto/base/list.h"

#define NO_USER ((uid_t)-1)

struct user {
    struct list link;
    unsigned refs;
    uid_t uid;
    size_t clients;
    size_t detached;       /* how many of those clients are detached */
    struct list inflights; /* see net/inflight.h */
    size_t unread_fds;
};

/* Finds or makes the user, and takes a reference. Returns NULL if memory ran out. */
struct user *user_ref(uid_t uid);
/* Does nothing if `user` is NULL. */
void user_unref(struct user *user);
