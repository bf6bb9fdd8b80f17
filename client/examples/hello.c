/* Takes a slot from the pool "frames", writes to it, and gives it back. */
#include <poolclient.h>
#include <stdio.h>

int main(void)
{
    poold_client *client = NULL;
    poold_pool *pool;
    poold_slot slot;

    int error = poold_connect(NULL, NULL, &client);
    if (!error)
        error = poold_open(client, "frames", &pool);
    if (!error)
        error = poold_acquire(pool, &slot, 1000);
    if (!error) {
        snprintf(slot.data, slot.size, "hello from a slot of %zu bytes", slot.size);
        puts(slot.data);
        error = poold_release(client, slot.handle);
    }
    if (error)
        fprintf(stderr, "hello: %s\n", poold_last_error());
    poold_disconnect(client);
    return error ? 1 : 0;
}
