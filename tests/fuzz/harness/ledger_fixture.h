/* This fixture is the state that the ledger fuzzer damages. Two library clients have slots of the
 * pools d and s in every state, some of them in a queue and a broadcast. Pool d also has a thread
 * cache with a batch, a circuit on that queue, and a two-way circuit on two more. A bystander has a
 * pool and a channel to itself. */
#pragma once

#include "proto/channel/channel.h"
#include "tests/fuzz/harness/library.h"

#define FIXTURE_RESERVE 40
#define BYSTANDER_SLOTS 4

enum {
    FIXTURE_QUEUE,
    FIXTURE_BROADCAST,
    FIXTURE_OUT,
    FIXTURE_BACK,
    FIXTURE_CHANNELS
};

struct ledger_fixture {
    poold_client *clients[2];
    poold_channel *channels[FIXTURE_CHANNELS];
    struct ledger ledgers[2];
    struct channel_view views[FIXTURE_CHANNELS];
    poold_handle handles[64]; /* all that were given out, the bystander's first */
    size_t handle_count;

    poold_client *bystander;
    poold_channel *bystander_channel;
    struct ledger bystander_ledger;
    poold_slot bystander_slots[BYSTANDER_SLOTS];
    struct record records[BYSTANDER_SLOTS];
};

extern struct ledger_fixture fixture;

/* Starts the daemon, and builds the state. */
void fixture_start(void);
/* Requires that the bystander's pool and channel are unchanged and still work, and disconnects
 * it. */
void fixture_check_bystander(void);
