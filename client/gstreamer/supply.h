/* Where a sink's slots come from: a configured pool, or ephemeral ones that are made for the sizes
 * that are asked for. Any thread may use a supply. */
#ifndef CLIENT_GSTREAMER_SUPPLY_H
#define CLIENT_GSTREAMER_SUPPLY_H

#include "client/gstreamer/link.h"

/* This is beside the POOLD_E_* errors: the configured pool's slots are too small. */
#define SUPPLY_TOO_SMALL 1

struct supply;

/* Pools are named after `channel`, unless `pool` names one to use. The result is counted. */
int supply_new(GstElement *owner, struct link *link, const char *channel, const char *pool,
               struct supply **out);
struct supply *supply_ref(struct supply *supply);
void supply_unref(struct supply *supply);
struct link *supply_link(const struct supply *supply);

/* Gives the size of all frames from now on, or 0 if they vary. Pools for earlier ones can go. */
void supply_expect(struct supply *supply, size_t frame_size);

/* Waits for a slot of at least `size` bytes, or gives POOLD_E_ABORTED soon after *stop is set. */
int supply_take(struct supply *supply, size_t size, const int *stop, poold_slot *out);

/* Does the same, but first sets a slot aside for supply_take(). Otherwise a queue could hold all of
 * a pool behind a buffer that needs one more. */
int supply_take_for_upstream(struct supply *supply, size_t size, const int *stop, poold_slot *out);

#endif
