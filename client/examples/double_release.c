/* An error path releases a slot, and so does its caller. The second release is refused, and the
 * report names the acquire and both releases. */
#include "client/examples/example.h"

static void drop_frame(poold_client *client, const poold_slot *frame)
{
    must(poold_release(client, frame->handle)); /* site: first release */
}

int main(void)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("frames", &client);
    poold_slot frame;

    must(poold_acquire(pool, &frame, 1000)); /* site: acquire */
    drop_frame(client, &frame);
    int error = poold_release(client, frame.handle); /* site: second release */
    must_fail(POOLD_E_DOUBLE_RELEASE, error);

    poold_disconnect(client);
    return 0;
}
