/* A channel, and the table of all channels. Library clients send and receive through its shared
 * memory themselves; the daemon keeps who belongs to it, and tidies up after those who leave. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/pool.h"
#include "proto/channel/channel.h"

struct channel {
    struct list link;
    char name[LIMIT_NAME + 1];
    struct channel_view view;
    struct memory memory;
    struct channel_settings settings; /* a broadcast's limits are for subscribers that give none */
    uint64_t in_file[CHANNEL_KEY_COUNT]; /* what the file last said, as config_keys_get() has it */
    uid_t creator;                       /* who made it by opening it, or NO_USER */
    void *stored;                        /* in the store */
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
    struct list in_schedule;
};

extern struct list live_channels;
/* By enum when_full, ending with NULL. */
extern const char *const when_full_names[];

/* The id for a new channel, or 0 if there is none left. */
uint32_t channel_choose_id(void);
/* Puts one that has its memory into the table. */
void channel_register(struct channel *channel);
void channel_unregister(struct channel *channel);
/* Tells its shared memory who uses it. */
void channel_publish(struct channel *channel);
int channel_check_depth(const struct channel *channel, uint32_t depth, struct failure *failure);
struct channel *channel_by_name(const char *name);
/* NULL if no channel has that id. */
struct channel *channel_by_id(uint32_t id);
const char *channel_name_of(uint32_t id);

/* Is the slot, which has this word, in the cell that its record names? */
bool channel_has_slot(const struct pool *pool, uint32_t index, uint64_t word);

/* Has it looked at before the loop next sleeps. */
void channel_schedule(struct channel *channel);
/* For a new channel: its descriptors and its record. */
int channel_store(struct channel *channel, struct failure *failure);
void channel_save(struct channel *channel);
void channel_unstore(struct channel *channel);

/* The number under which the fd store has its memory. Its eventfd has the next one. */
static inline unsigned channel_fd_number(const struct channel *channel)
{
    return STORED_FD_CHANNELS + 2 * channel->view.id;
}

/* Removes the first scheduled channel from the schedule and returns it, or NULL. */
struct channel *channel_take_scheduled(void);
