/* Releases an old handle after its slot has been issued again. That is refused, the new holder
 * keeps the slot, and the report names it. */
#include "client/examples/example.h"

int main(void)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("single", &client);
    poold_slot old, current;

    must(poold_acquire(pool, &old, 1000));     /* site: acquire */
    must(poold_release(client, old.handle));   /* site: first release */
    must(poold_acquire(pool, &current, 1000)); /* site: holder */

    int error = poold_release(client, old.handle); /* site: stale release */
    must_fail(POOLD_E_STALE, error);

    must(poold_release(client, current.handle));
    poold_disconnect(client);
    return 0;
}
