/* Dies of SIGKILL with three slots in hand. They come back, and the report still names the line.
 * With the argument "wait", it leaves the killing to you. */
#include "client/examples/example.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    poold_client *client;
    poold_pool *pool = connect_and_open("frames", &client);
    poold_slot frames[3];

    must(poold_acquire_many(pool, frames, 3, 1000)); /* site: acquire */
    printf("pid %d holds 3 slots\n", (int)getpid());
    fflush(stdout);

    if (argc > 1 && strcmp(argv[1], "wait") == 0)
        pause();
    raise(SIGKILL);
    return 1;
}
