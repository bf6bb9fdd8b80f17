/* These run processes as other Unix users, who need no entry in the password file. They skip the
 * test unless it runs as root. */
#pragma once

#include "tests/support/ctl_tool.h"
#include "tests/support/frames_fixture.h"

struct account {
    uid_t uid;
    gid_t gid;
    gid_t more; /* a supplementary group, or 0 */
};

/* With SHARED_LISTS in a pool's config, the first may write, the second may read, and the third has
 * no access. */
#define WRITER ((struct account){61001, 62001, 0})
#define READER ((struct account){61002, 62002, 0})
#define STRANGER ((struct account){61003, 62003, 0})
#define SHARED_LISTS "writers = 61001\nreaders = 61002\n"

/* These start a daemon in a folder that every user may enter. */
struct daemon *users_daemon(const char *config);
struct daemon *users_daemon_supervised(const char *config);

void need_other_users(void);
/* Switches a child process to the account. The child is still killed when its parent ends. */
void account_become(struct account account);
/* Starts a child under the account. `body` gets the daemon as its context. */
struct child *account_start(struct account account, child_fn *body, const struct daemon *daemon);
/* These return a connection that was made under the account. The second also sends `hello`. */
struct wire *account_connect(struct account account, const struct daemon *daemon);
struct wire *account_hello(struct account account, const struct daemon *daemon, const char *name);
#define CTL_AS(account, daemon, ...) account_ctl(account, daemon, WORDS(__VA_ARGS__))
struct program *account_ctl(struct account account, const struct daemon *daemon,
                            const char *const *arguments);

/* Makes request arguments from formatted JSON, in which ' stands for ". */
__attribute__((format(printf, 1, 2))) json_t *args(const char *format, ...);
/* Requires a refusal that has this code, and `part` in its message. Returns the message. */
const char *refusal_of(struct wire *wire, const char *method, const json_t *arguments,
                       const char *code, const char *part);
