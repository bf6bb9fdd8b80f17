/* Reads a slot after releasing it. Built with -fsanitize=address against the ordinary library, in
 * any pool, it stops at the faulting line. `make examples` builds it that way. */
#include "client/examples/example.h"

int main(void)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("frames", &client);
    poold_slot frame;

    must(poold_acquire(pool, &frame, 1000));
    char *pixels = frame.data;
    pixels[0] = 42;
    must(poold_release(client, frame.handle));
    printf("the first pixel is %d\n", pixels[0]); /* site: use */

    poold_disconnect(client);
    return 0;
}
