/* Processes of other users, known only by number. Each of these skips the test unless it is root's.
 */
#pragma once

#include "tests/support/ctl_tool.h"
#include "tests/support/frames_fixture.h"

struct account {
    uid_t uid;
    gid_t gid;
    gid_t more; /* a supplementary group, or 0 */
};

/* SHARED_LISTS makes them a writer, a reader and nothing. */
#define WRITER ((struct account){61001, 62001, 0})
#define READER ((struct account){61002, 62002, 0})
#define STRANGER ((struct account){61003, 62003, 0})
#define SHARED_LISTS "writers = 61001\nreaders = 61002\n"

/* A daemon in a folder that all may enter. */
struct daemon *users_daemon(const char *config);
struct daemon *users_daemon_supervised(const char *config);

void need_other_users(void);
/* For a child, which stays tied to its parent's life. */
void account_become(struct account account);
/* The body's context is the daemon. */
struct child *account_start(struct account account, child_fn *body, const struct daemon *daemon);
/* A connection that a process of that person has made; and the same after `hello`. */
struct wire *account_connect(struct account account, const struct daemon *daemon);
struct wire *account_hello(struct account account, const struct daemon *daemon, const char *name);
#define CTL_AS(account, daemon, ...) account_ctl(account, daemon, WORDS(__VA_ARGS__))
struct program *account_ctl(struct account account, const struct daemon *daemon,
                            const char *const *arguments);

/* Arguments as formatted JSON, with ' for ". */
__attribute__((format(printf, 1, 2))) json_t *args(const char *format, ...);
/* Requires a refusal with this code, and `part` in its message, which it returns. */
const char *refusal_of(struct wire *wire, const char *method, const json_t *arguments,
                       const char *code, const char *part);
