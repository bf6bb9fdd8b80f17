/* The protocol's methods. docs/reference/protocol*.md describe them. */
#pragma once

struct call;

enum {
    AFTER_HELLO = 1,
    REPORT = 2,  /* the journals are collected first, and the reply is filtered for privacy */
    ADMIN = 4,   /* the journals are collected first, and only administrators may call it */
    REMOVES = 8, /* a repeated request succeeds if the thing has gone already */
    ASKS = 16,   /* like a report, it is skipped if nobody will read the reply */
};

/* The table is searched in order, so the most frequent methods come first. */
#define METHOD_MAP(X)                                                  \
    X(acquire, AFTER_HELLO)                                            \
    X(release, AFTER_HELLO)                                            \
    X(ring, AFTER_HELLO) /* a direct client asks the daemon to look */ \
    X(send, AFTER_HELLO)                                               \
    X(recv, AFTER_HELLO)                                               \
    X(offer, AFTER_HELLO)                                              \
    X(claim, AFTER_HELLO)                                              \
    X(share, AFTER_HELLO)                                              \
    X(join, AFTER_HELLO)                                               \
    X(keeper, AFTER_HELLO)                                             \
    X(take_over, AFTER_HELLO)                                          \
    X(latest, AFTER_HELLO)                                             \
    X(call_cancel, AFTER_HELLO)                                        \
    X(peers, AFTER_HELLO)                                              \
    X(assemble, AFTER_HELLO)                                           \
    X(renew, AFTER_HELLO)                                              \
    X(keep, AFTER_HELLO) /* marks a slot as deliberately long-lived */ \
    X(resolve, AFTER_HELLO)                                            \
    X(apply, AFTER_HELLO)   /* copies a template into a slot */        \
    X(created, AFTER_HELLO) /* a create hook has run on a slot */      \
    X(cancel, AFTER_HELLO)                                             \
    X(release_all, AFTER_HELLO)                                        \
    X(hello, 0)                                                        \
    X(resume, 0)                                                       \
    X(open, AFTER_HELLO)                                               \
    X(close, AFTER_HELLO | REMOVES)                                    \
    X(pin, AFTER_HELLO) /* keeps a pool from shrinking */              \
    X(channel_open, AFTER_HELLO)                                       \
    X(channel_close, AFTER_HELLO | REMOVES)                            \
    X(envelopes, AFTER_HELLO) /* maps them into a direct client */     \
    X(sender, REPORT)                                                  \
    X(channels, REPORT)                                                \
    X(purge, REMOVES)                                                  \
    X(goodbye, 0)                                                      \
    X(template_open, AFTER_HELLO)                                      \
    X(template_data, AFTER_HELLO)                                      \
    X(template_define, AFTER_HELLO)                                    \
    X(template_remove, ADMIN | REMOVES)                                \
    X(ping, 0)                                                         \
    X(stats, REPORT)                                                   \
    X(clients, REPORT)                                                 \
    X(leaks, REPORT)                                                   \
    X(audit, REPORT)                                                   \
    X(why, REPORT)                                                     \
    X(slots, REPORT)                                                   \
    X(inspect, REPORT)                                                 \
    X(check, REPORT)                                                   \
    X(settings, ASKS)                                                  \
    X(prewarm, 0)                                                      \
    X(shrink, 0)                                                       \
    X(condemn, AFTER_HELLO) /* lends idle slots to a destroy hook */   \
    X(clear_leaks, ADMIN)                                              \
    X(create, 0)                                                       \
    X(destroy, REMOVES)                                                \
    X(set, 0)                                                          \
    X(reload, ADMIN)                                                   \
    X(reclaim, ADMIN)

#define X(name, traits) int method_##name(struct call *call);
METHOD_MAP(X)
#undef X
