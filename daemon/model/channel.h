/* Holds the table of channels, and saves each in the store. Library clients send and receive
 * through a channel's shared memory themselves. The daemon tracks its endpoints. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/pool.h"
#include "proto/channel/channel.h"

struct channel {
    struct list link;
    char name[LIMIT_NAME + 1];
    struct channel_view view;
    struct memory memory;
    struct channel_settings settings;    /* of a broadcast: its subscribers' default limits */
    uint64_t in_file[CHANNEL_KEY_COUNT]; /* the config file's values, by config_keys_get() */
    uid_t creator;                       /* who created it by opening it, or NO_USER */
    void *block;                         /* in the store */
    bool from_file;
    bool ephemeral;
    int64_t created_at;
    uint64_t purged; /* slots dropped by the operator, or with a subscriber that closed */

    bool has_sender_limits; /* a sender has given a broadcast's default limits */
    bool keeps_backlog;     /* ring 0 has what was queued before it became a broadcast, for the
                               subscriber that is opening it */
    uint64_t last_closed;   /* the last endpoint that `peers` counts as closed or dead */

    /* The daemon trusts these, and not the copies that it has written to the shared memory. */
    uint64_t open_rings;
    uint64_t used_rings;
    struct peer_counts peers[2]; /* indexed by an endpoint's `sends` */
    uint32_t timestamp_users;
    uint32_t circuit_users; /* endpoints whose library knows of circuits */

    struct list endpoints;
    uint32_t endpoint_count;
    struct list transfers; /* see engine/transfer.h */
    struct list in_schedule;
};

extern struct list live_channels;
/* The names are indexed by enum when_full, and end with NULL. */
extern const char *const when_full_names[];
/* These are indexed by enum channel_mode. */
extern const char *const channel_mode_names[];

/* Returns the id for a new channel, or 0 if there is none left. */
uint32_t channel_choose_id(void);
/* Adds a channel to the table. It must have its id and its memory. */
void channel_register(struct channel *channel);
void channel_unregister(struct channel *channel);
struct channel *channel_by_name(const char *name);
/* These return NULL if no channel has that name or id. */
struct channel *channel_by_id(uint32_t id);
const char *channel_name_of(uint32_t id);

/* Returns what a channel counts against the budget and its creator's share: all of the memory that
 * its mode uses. */
uint64_t channel_bytes(const struct channel *channel);

/* Changes the mode of an undecided queue in the model alone; see engine/channel_mode.h. */
void channel_become_broadcast(struct channel *channel);
/* Returns the sum of every channel's channel_bytes(). */
uint64_t channels_total_bytes(void);

/* Writes its peers, its flags, its open rings and the tick to its shared memory. */
void channel_publish(struct channel *channel);
int channel_check_depth(const struct channel *channel, uint32_t depth, struct failure *failure);
/* Returns true if the slot, which has this word, is in the cell that its record names. */
bool channel_has_slot(const struct pool *pool, uint32_t index, uint64_t word);

/* Has the engine look at the channel before the loop next sleeps. */
void channel_schedule(struct channel *channel);
/* Removes the first scheduled channel from the schedule and returns it, or NULL. */
struct channel *channel_take_scheduled(void);

/* Stores a new channel and its descriptors. channel_save() stores later changes. */
int channel_store(struct channel *channel, struct failure *failure);
void channel_save(struct channel *channel);
void channel_unstore(struct channel *channel);

/* Returns the fd store's number for the channel's memory. Its eventfd has the next number. */
static inline unsigned channel_fd_number(const struct channel *channel)
{
    return STORED_FD_CHANNELS + 2 * channel->view.id;
}
