/* A channel, and the table of all channels. Library clients send and receive through its shared
 * memory themselves; the daemon keeps who belongs to it, and tidies up after those who leave. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/pool.h"
#include "proto/channel/delivery.h"

struct channel {
    struct list link;
    char name[LIMIT_NAME + 1];
    struct channel_view view;
    struct memory memory;
    struct channel_settings settings; /* a broadcast's limits are for subscribers that give none */
    uint64_t in_file[CHANNEL_KEY_COUNT]; /* what the file last said, as config_keys_get() has it */
    uid_t maker;                         /* who made it by opening it, or NO_USER */
    void *record;                        /* in the store */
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

/* `wanted` has the name, the mode, and perhaps the maker and `ephemeral`. The channel has room for
 * `depth`, and starts with the default limits. */
struct channel *channel_create(const struct channel *wanted, uint32_t depth,
                               struct failure *failure);
/* Puts one that has its memory into the table. */
void channel_enlist(struct channel *channel);
/* Makes it or changes it as the file says. With `keeps_changes`, only where the file has changed.
 */
int channel_configure(const struct channel_config *config, bool keeps_changes,
                      struct failure *failure);
int channel_set_limits(struct channel *channel, uint32_t depth, enum when_full when_full,
                       struct failure *failure);
/* Tells its shared memory who uses it. */
void channel_publish(struct channel *channel);
int channel_check_depth(const struct channel *channel, uint32_t depth, struct failure *failure);
/* It must have no endpoints. Gives up what is queued. */
void channel_destroy(struct channel *channel);
struct channel *channel_by_name(const char *name);
/* NULL if no channel has that id. */
struct channel *channel_by_id(uint32_t id);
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
    struct deed *deed;     /* of a transfer */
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
