/* Writes to a slot after sending it, which is a real race with the thread that receives it. */
#include <poolclient.h>
#include <pthread.h>
#include <stdio.h>

static poold_client *client;
static poold_channel *in;

static void *receive(void *unused)
{
    poold_slot slot;
    if (poold_recv(in, &slot, -1) == 0) {
        printf("%ld\n", *(long *)slot.data);
        poold_release(client, slot.handle);
    }
    return unused;
}

int main(void)
{
    poold_pool_definition one = {sizeof one, .slot_size = 64, .slots = 1};
    poold_pool *pool = NULL;
    poold_channel *out = NULL;
    poold_slot slot;
    pthread_t thread;
    if (poold_connect(NULL, NULL, &client) || poold_open_or_create(client, "one", &one, &pool) ||
        poold_channel_open(client, "line", POOLD_SEND, &out) ||
        poold_channel_open(client, "line", POOLD_RECV, &in) || poold_acquire(pool, &slot, 0) ||
        poold_send_slot(out, &slot, 0) || pthread_create(&thread, NULL, receive, NULL))
        return 2;
    *(long *)slot.data = 1;
    pthread_join(thread, NULL);
    poold_disconnect(client);
    return 0;
}
