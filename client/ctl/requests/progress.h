/* Shows a line on the terminal that follows the commit of a pool's memory. It appears only if the
 * work takes a while. A thread keeps it up to date, over a connection of its own. */
#pragma once

#include <poolclient.h>

/* Calls poold_request_run() with no time limit, and shows the line on stderr meanwhile. */
int progress_request(poold_client *client, poold_request *request, const char *socket,
                     const char *pool, char **reply);
