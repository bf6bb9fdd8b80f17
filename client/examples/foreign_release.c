/* A second process releases a handle that it only knows the number of. That is refused, the owner
 * keeps the slot, and the report names both processes. */
#include "client/examples/example.h"

#include <sys/wait.h>
#include <unistd.h>

static void meddle(poold_handle handle)
{
    poold_client *client;
    poold_pool *pool;

    must(poold_connect(NULL, "meddler", &client));
    must(poold_open(client, "frames", &pool));
    int error = poold_release(client, handle); /* site: foreign release */
    must_fail(POOLD_E_NOT_OWNER, error);
    poold_disconnect(client);
}

int main(void)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("frames", &client);
    poold_slot frame;

    must(poold_acquire(pool, &frame, 1000)); /* site: acquire */

    int status;
    pid_t child = fork();
    if (child == 0) {
        meddle(frame.handle);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        perror("foreign_release: the second process");
        return 1;
    }

    must(poold_release(client, frame.handle));
    poold_disconnect(client);
    return status == 0 ? 0 : 1;
}
