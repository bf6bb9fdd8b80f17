/* A cache hoards seven of the pool's eight slots, and an innocent acquire fails. The `exhausted`
 * event names the holders by line, biggest first. */
#include "client/examples/example.h"

enum {
    CACHED = 7
};

static void fill_cache(poold_pool *pool, poold_slot cache[CACHED])
{
    for (int i = 0; i < CACHED; i++)
        must(poold_acquire(pool, &cache[i], 1000)); /* site: hoarder */
}

int main(void)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("frames", &client);
    poold_slot cache[CACHED], input, output;

    fill_cache(pool, cache);
    must(poold_acquire(pool, &input, 1000));      /* site: modest holder */
    int error = poold_acquire(pool, &output, 50); /* site: victim */
    must_fail(POOLD_E_EXHAUSTED, error);

    must(poold_release(client, input.handle));
    must(poold_release_many(client, cache, CACHED));
    poold_disconnect(client);
    return 0;
}
