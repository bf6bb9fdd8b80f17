/* Writes one byte past the end of a slot. With `audit = strict` the release finds the damaged
 * guard, and the report gives the offset and the holder's lines. */
#include "client/examples/example.h"

int main(void)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("checked", &client);
    poold_slot record;

    must(poold_acquire(pool, &record, 1000)); /* site: acquire */
    for (size_t i = 0; i <= record.size; i++)
        stray_write(record.data, i);
    must(poold_release(client, record.handle)); /* site: release */

    poold_disconnect(client);
    return 0;
}
