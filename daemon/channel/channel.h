/* A channel, and the table of all channels. Library clients send and receive through its shared
 * memory themselves; the daemon keeps who belongs to it, and tidies up after those who leave. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/pool/pool.h"
#include "proto/delivery.h"

struct channel {
    struct list link;
    char name[LIMIT_NAME + 1];
    struct channel_view view;
    struct memory memory;
    uint32_t depth; /* of a queue; for a broadcast, of a subscriber that gives none */
    enum when_full when_full;
    bool from_file;
    bool ephemeral;
    int64_t created_at;
    uint64_t purged; /* by the operator, or with a subscriber that left */

    /* The daemon's own record of what it has written to the shared memory. */
    uint64_t open_rings;
    uint64_t used_rings;
    uint32_t senders;

    struct list endpoints;
    uint32_t endpoint_count;
    struct list transfers; /* see transfer.h */
    struct list in_poked;
};

extern struct list live_channels;
/* By enum when_full, ending with NULL. */
extern const char *const when_full_names[];

struct channel *channel_create(const char *name, bool is_broadcast, uint32_t depth,
                               struct failure *failure);
/* Makes it or changes it as the file says. */
int channel_configure(const struct channel_config *config, struct failure *failure);
int channel_set_limits(struct channel *channel, uint32_t depth, enum when_full when_full,
                       struct failure *failure);
int channel_check_depth(const struct channel *channel, uint32_t depth, struct failure *failure);
/* It must have no endpoints. Gives up what is queued. */
void channel_destroy(struct channel *channel);
struct channel *channel_by_name(const char *name);
/* NULL if no channel has that id. */
const char *channel_name_of(uint32_t id);

/* Gives up what is in one ring. Returns how many slots that was. */
uint32_t channel_empty_ring(struct channel *channel, uint32_t ring);
/* Wakes everyone who waits on it, for a change that the daemon has made. */
void channel_wake_all(struct channel *channel);
/* The daemon acting for `client`, or for itself if that is NULL. */
struct channel_courier {
    struct courier courier;
    struct client *client;
    uint16_t site;
    struct pool *unopened; /* after E_NOT_OPEN */
};
struct channel_courier channel_courier(struct channel *channel, struct client *client,
                                       uint16_t site);

/* Is the slot, which has this word, in the cell that its record names? */
bool channel_has_slot(const struct pool *pool, uint32_t index, uint64_t word);
/* For a slot whose sender has left: QUEUED if it was committed, and otherwise given up. */
void channel_settle_slot(struct pool *pool, uint32_t index, uint64_t word);

void channels_start_service(void);
/* Has it looked at before the loop next sleeps. */
void channel_poke(struct channel *channel);
/* True while any channel has users. */
bool channels_tick(void);
