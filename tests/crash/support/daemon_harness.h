/* The scene of the suite that kills the daemon in the middle of an errand.
 *
 * A trial has a new supervised daemon, two clients, and one site to kill it at (see ambush.h). The
 * errand's calls must succeed, and the daemon's reports must then be the same as after a run with
 * no kill. Then `check` must pass, the audit must be silent, and every slot must be free, once.
 *
 * With POOLD_TORTURE set, every site is tried, and otherwise a few. */
#pragma once

#include "tests/support/await.h"
#include "tests/support/report.h"

#define ERRAND_SLOTS 8 /* in each of the pools "frames" and "parts"; "spare" has 2, of up to 8 */
#define ERRAND_BYTES 256

struct errand {
    const char *name;
    void (*prepare)(void); /* may be NULL */
    void (*perform)(void);
    void (*conclude)(void); /* may be NULL; after the kill */
    int in_use;             /* in "frames", after `perform` */
    size_t delayed;         /* of those, the ones that do not come back */
    bool is_direct;         /* otherwise the pools are brokered */
    bool needs_repair;      /* its successor is killed too */
    const char *event;      /* one that the audit rightly has */
    const char *setting;    /* of "frames" */
};

struct player {
    poold_client *client;
    poold_pool *frames, *parts;
    size_t count;
    poold_slot slots[2 * ERRAND_SLOTS]; /* these are verified and released at the end */
};

extern struct stage {
    struct daemon *daemon;
    struct player subject, peer;
} stage;

/* Adds slots that have just been acquired to the player's, and marks their bytes. */
void player_mark(struct player *player, size_t count);
void player_acquire(struct player *player, size_t count);
/* Adds slots that have arrived, and requires the mark. */
void player_accept(struct player *player, size_t count);
/* Where those have to be put. */
poold_slot *player_next(struct player *player);
/* Takes the newest off its list, and returns the first of them. */
poold_slot *player_give(struct player *player, size_t count);

/* Runs the tests for each errand. */
int errands_main(const struct errand *errands, size_t count, int argc, char **argv);
