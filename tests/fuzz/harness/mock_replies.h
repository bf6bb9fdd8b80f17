/* These pass the daemon's replies on to the library, altered as the script says. Each of these
 * commands applies to one reply, in turn:
 *
 *   forward                leaves it alone
 *   alter key=value ...    gives those keys other values, wherever it has them, and adds new ones
 *   refuse key=value ...   sends an error with those keys instead
 *   raw bytes              sends those bytes instead, or nothing if there are none
 *   id N, fds N            changes its id, or its number of descriptors
 *   cut N                  sends N bytes of it, and hangs up */
#pragma once

#include "tests/fuzz/harness/script.h"

/* Queues a whole line of the script, or ignores it if it has none of these commands. */
void mock_replies_add(struct line *line);
void mock_replies_clear(void);
