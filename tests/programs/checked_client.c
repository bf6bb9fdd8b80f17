/* Opens the pools that are named, uses a slot of each, and exits while it is still connected, so
 * that a leak check runs over its mappings. */
#include <poolclient.h>
#include <stdio.h>
#include <string.h>

static poold_client *client;

static int use(const char *name)
{
    poold_pool *pool;
    poold_slot slot;
    int error = poold_open(client, name, &pool);
    if (error || (error = poold_acquire(pool, &slot, 0)))
        return error;
    memset(slot.data, 1, slot.size);
    return poold_release(client, slot.handle);
}

int main(int argc, char **argv)
{
    int error = poold_connect(NULL, NULL, &client);
    for (int i = 1; i < argc && !error; i++)
        error = use(argv[i]);
    if (error)
        fprintf(stderr, "%s\n", poold_last_error());
    return error != 0;
}
