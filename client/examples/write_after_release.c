/* Writes through a pointer after releasing its slot. With `audit = strict` the slot's next acquire
 * finds the damaged poison, and the report gives the offset and the last holder's lines. */
#include "client/examples/example.h"

int main(void)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("checked", &client);
    poold_slot record, next;

    must(poold_acquire(pool, &record, 1000));   /* site: acquire */
    must(poold_release(client, record.handle)); /* site: release */
    stray_write(record.data, 40);

    must(poold_acquire(pool, &next, 1000));
    must(poold_release(client, next.handle));
    poold_disconnect(client);
    return 0;
}
