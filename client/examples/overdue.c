/* Holds a slot for longer than the pool's `leak_after`. The daemon warns but takes nothing back,
 * and logs `returned` at the release. A slot marked with poold_keep() causes no warning. */
#include "client/examples/example.h"

#include <inttypes.h>

/* Simulates slow work, which lasts until the audit has a warning about this client. */
static void work_until_warned(poold_client *client)
{
    const int patience_ms = 30000;
    char id[24];
    snprintf(id, sizeof id, "%" PRIu64, poold_client_id(client));

    poold_request *request = poold_request_new("audit");
    poold_request_set_text(request, "client", id);
    poold_request_set_text(request, "event", "leak");
    poold_request_set_int(request, "wait_ms", patience_ms);
    must(poold_request_run(client, request, patience_ms, NULL));
}

int main(void)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("jobs", &client);
    poold_slot table, job;

    must(poold_acquire(pool, &table, 1000));
    must(poold_keep(client, table.handle));

    must(poold_acquire(pool, &job, 1000)); /* site: acquire */
    work_until_warned(client);
    must(poold_release(client, job.handle)); /* site: release */

    must(poold_release(client, table.handle));
    poold_disconnect(client);
    return 0;
}
