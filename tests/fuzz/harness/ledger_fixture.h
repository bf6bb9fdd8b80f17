/* A state worth damaging. Two library clients have slots of pools d and s in every state, some of
 * them in a queue and a broadcast. A bystander has a pool and a channel to itself. */
#pragma once

#include "proto/channel/channel.h"
#include "tests/fuzz/harness/library.h"

#define STAGE_RESERVE 40
#define STAGE_KEPT 4

struct stage {
    poold_client *clients[2];
    poold_channel *channels[2];
    struct ledger ledgers[2];
    struct channel_view views[2];
    poold_handle handles[64]; /* all that were given out, the bystander's first */
    size_t handle_count;

    poold_client *bystander;
    poold_channel *apart;
    struct ledger other;
    poold_slot kept[STAGE_KEPT];
    struct record records[STAGE_KEPT];
};

extern struct stage stage;

/* Includes host_begin(). */
void stage_set(void);
/* All that is the bystander's must be as it was, and work. It then disconnects. */
void stage_check_bystander(void);
