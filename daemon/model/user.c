#include "daemon/model/user.h"

#include <assert.h>
#include <stdlib.h>

static struct list users = LIST_INIT(users);

struct user *user_ref(uid_t uid)
{
    list_for_each(struct user, user, &users, link) {
        if (user->uid == uid) {
            user->refs++;
            return user;
        }
    }
    struct user *user = malloc(sizeof *user);
    if (!user)
        return NULL;
    *user = (struct user){.refs = 1, .uid = uid};
    list_init(&user->inflights);
    list_append(&users, &user->link);
    return user;
}

void user_unref(struct user *user)
{
    if (!user || --user->refs)
        return;
    assert(!user->clients && !user->unread_fds);
    list_remove(&user->link);
    free(user);
}
