/* Lists the errors of the protocol and the library, and the kinds of audit event. */
#pragma once

/* Each row has an error's name, its value, its code on the wire and its description. */
#define ERROR_MAP(X)                                                                              \
    X(EXHAUSTED, -1, "exhausted", "the pool has no free slot and cannot grow")                    \
    X(TIMEOUT, -2, "timeout", "timed out")                                                        \
    X(INTERRUPTED, -3, "interrupted", "the wait was interrupted")                                 \
    X(DOUBLE_RELEASE, -4, "double_release", "the handle was released already")                    \
    X(STALE, -5, "stale", "the handle is stale: its slot has been issued again")                  \
    X(REVOKED, -6, "revoked", "the handle was revoked, by its lifetime or by the operator")       \
    X(NOT_OWNER, -7, "not_owner", "the handle belongs to another client")                         \
    X(INVALID, -8, "invalid", "not a handle, or a bad argument")                                  \
    X(NOT_FOUND, -9, "not_found", "no such pool or template")                                     \
    X(DENIED, -10, "denied", "not allowed")                                                       \
    X(QUOTA, -11, "quota", "over this client's share of the pool")                                \
    X(DISCONNECTED, -12, "disconnected", "no connection to the daemon")                           \
    X(RESTARTED, -13, "restarted", "the daemon was restarted without its state; connect again")   \
    X(FORKED, -14, "forked", "the client was inherited through fork; connect again in the child") \
    X(BUSY, -15, "busy", "slots are still held")                                                  \
    X(LIMIT, -16, "limit", "a limit was reached")                                                 \
    X(SYSTEM, -17, "system", "out of memory or descriptors, or a system call failed")             \
    X(PROTOCOL, -18, "protocol", "a message could not be understood")                             \
    X(VERSION, -19, "version", "the daemon and the client share no protocol version")             \
    X(UNKNOWN_METHOD, -20, "unknown_method", "the daemon does not serve that request")            \
    X(CONFLICT, -21, "conflict", "it exists already, with another definition")                    \
    X(NOT_POOLED, -22, "not_pooled", "the pointer is in no open pool")                            \
    X(PENDING, -23, "pending", "the acquire is still pending")                                    \
    X(REJECTED, -24, "rejected", "the hooks rejected every slot that was tried")                  \
    X(FULL, -25, "full", "the channel is full")                                                   \
    X(NO_SENDER, -26, "no_sender", "the channel is empty, and no sender is left")                 \
    X(NOT_OPEN, -27, "not_open", "the slot is in a pool that the client has not opened")          \
    X(ABORTED, -28, "aborted", "the pool or channel has been interrupted")                        \
    X(NO_SERVER, -29, "no_server", "the service has no server, or its server has gone")

enum error {
#define X(name, value, code, text) E_##name = (value),
    ERROR_MAP(X)
#undef X
};

#define EVENT_MAP(X)                              \
    X(LEAK, "leak")                               \
    X(OVERDUE, "overdue")                         \
    X(RETURNED, "returned")                       \
    X(DOUBLE_RELEASE, "double_release")           \
    X(STALE_RELEASE, "stale_release")             \
    X(FOREIGN_RELEASE, "foreign_release")         \
    X(INVALID_RELEASE, "invalid_release")         \
    X(OVERRUN, "overrun")                         \
    X(WRITE_AFTER_RELEASE, "write_after_release") \
    X(EXHAUSTED, "exhausted")                     \
    X(REVOKED, "revoked")                         \
    X(ADMIN, "admin")                             \
    X(UNCLAIMED, "unclaimed")                     \
    X(DEEP_CHANNELS, "deep_channels")

/* Journals store these numbers: add new ones at the end. */
enum event {
#define X(name, text) EVENT_##name,
    EVENT_MAP(X)
#undef X
    EVENT_COUNT
};

/* A failure is an error code with a message that gives its cause. */
struct failure {
    int code;
    char message[1024];
};

/* Fills `failure`, and returns `code`. */
int fail(struct failure *failure, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

const char *error_code(int error);
const char *error_text(int error);
/* Returns E_PROTOCOL for a code that this version does not know. */
int error_from_code(const char *code);
const char *event_name(enum event event);
/* Returns the audit event for a release that failed with this error. */
enum event event_of_error(int error);
