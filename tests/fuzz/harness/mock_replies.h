/* A false daemon: it passes the hosted daemon's replies on to the library, changed as the script
 * says. Each of these verbs takes one reply, in turn:
 *
 *   truth                  leaves it alone
 *   lie key=value ...      gives those keys, wherever it has them, other values; new ones are added
 *   refuse key=value ...   sends an error with those keys instead
 *   raw bytes              sends those instead, and with no bytes, nothing
 *   id N, fds N            changes its id, or its number of descriptors
 *   cut N                  sends N bytes of it, and hangs up */
#pragma once

#include "tests/fuzz/harness/script.h"

/* Takes a whole line, and ignores one with another verb. */
void mock_replies_add(struct line *line);
void mock_replies_clear(void);
