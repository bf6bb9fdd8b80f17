/* A line on stderr that follows the commit of a pool's memory. It appears only on a terminal, and
 * only if the work takes a while. A thread keeps it up to date, over a connection of its own. */
#pragma once

struct progress;

/* NULL if there is nowhere to show it, or no pool. Print nothing until progress_stop(). */
struct progress *progress_start(const char *socket, const char *pool);
/* Wipes the line. Takes NULL. */
void progress_stop(struct progress *progress);
