/* An early return skips the release. The daemon takes the slots back at the disconnect, and
 * `poolctl leaks` names the line that acquired them. */
#include "client/examples/example.h"

#include <string.h>

static void encode(poold_client *client, poold_pool *pool, int number)
{
    poold_slot frame;
    must(poold_acquire(pool, &frame, 1000)); /* site: acquire */
    if (number % 5 == 0)
        return;
    memset(frame.data, number, frame.size);
    must(poold_release(client, frame.handle));
}

int main(void)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("frames", &client);

    for (int number = 1; number <= 10; number++)
        encode(client, pool, number);
    poold_disconnect(client);
    return 0;
}
