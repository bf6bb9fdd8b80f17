/* The processes of `poolctl run`: the private daemon, the command, and whatever that leaves behind.
 *
 * poolctl is their subreaper, so a descendant whose parent ends becomes its child, and the tree has
 * ended when no child of that origin is left. Signals stay blocked from the start to poolctl's exit
 * and are read from a descriptor, which works for PID 1 as for any process. */
#pragma once

#include <signal.h>
#include <stdint.h>

#include "client/ctl/run/children.h"
#include "client/ctl/run/private_daemon.h"

struct process_tree {
    struct private_daemon daemon;
    bool daemon_failed;
    bool finishing;        /* the daemon has been asked to stop */
    pid_t command;         /* 0 unless it runs */
    int command_status;    /* as a shell gives it */
    int stop_signal;       /* the last signal that asked poolctl to stop */
    struct pids inherited; /* children from before poolctl's exec, which are left alone */
    sigset_t original_mask;
    int signal_fd;
};

/* Returns once the daemon answers. If it does not: complains, and returns the exit status. */
int process_tree_start(struct process_tree *tree, const char *config);
/* Runs the command and its descendants to their end, and sets command_status. False if the command
 * could not be started. */
bool process_tree_run(struct process_tree *tree, char **argv, int64_t grace_ms);
/* Handles what happens within the timeout, returning early if anything does. */
void process_tree_poll(struct process_tree *tree, int timeout_ms);
/* Stops the daemon and cleans up. Follows any start, even a failed one. */
void process_tree_finish(struct process_tree *tree);
