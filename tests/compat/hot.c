/* A client of today that is busy enough for a thread cache or a circuit, in the pool "frames". For
 * each line of input it runs, and then prints how many slots are in either.
 *
 *   cache     acquires and releases slots
 *   circuit   sends slots to itself on the queue "line", and leaves the last of them queued */
#include <poolclient.h>
#include <poolclient_inline.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/ledger/ledger.h"

#define BATCH 3
#define ROUNDS 20000

static poold_client *client;
static poold_pool *pool;
static poold_channel *sender, *receiver;

static void must(int error)
{
    if (error) {
        fprintf(stderr, "%s\n", poold_last_error());
        exit(1);
    }
}

static int count_cached(void)
{
    const struct poold_fast_ *fast = (const void *)pool;
    const struct ledger_header *header = (const void *)fast->header;
    int count = 0;
    for (uint64_t index = 0; index < header->frontier; index++)
        count += word_state(poold_record_of_(fast, index << HANDLE_POOL_BITS)->word) == SLOT_CACHED;
    return count;
}

static void acquire(poold_slot *slots)
{
    for (int i = 0; i < BATCH; i++) {
        must(poold_acquire(pool, &slots[i], -1));
        *(volatile char *)slots[i].data = (char)('a' + i);
        slots[i].size = slots[i].tag = 1;
    }
}

static void release(const poold_slot *slots)
{
    for (int i = 0; i < BATCH; i++) {
        if (*(volatile char *)slots[i].data != 'a' + i) {
            fputs("a slot has two holders\n", stderr);
            exit(1);
        }
        must(poold_release(client, slots[i].handle));
    }
}

int main(void)
{
    must(poold_connect(NULL, NULL, &client));
    must(poold_open(client, "frames", &pool));
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        bool streams = strcmp(line, "circuit\n") == 0;
        if (streams && !sender) {
            must(poold_channel_open(client, "line", POOLD_RECV, &receiver));
            must(poold_channel_open(client, "line", POOLD_SEND, &sender));
        }
        poold_slot slots[BATCH];
        while (streams && poold_recv(receiver, slots, 0) == 0)
            must(poold_release(client, slots->handle));
        for (int left = ROUNDS; left--;) {
            acquire(slots);
            if (streams)
                must(poold_send_many(sender, slots, BATCH, 0, NULL));
            if (streams && !left)
                break;
            for (int i = 0; streams && i < BATCH; i++)
                must(poold_recv(receiver, &slots[i], 0));
            release(slots);
        }
        printf("%d\n", count_cached());
    }
    poold_disconnect(client);
    return 0;
}
