/* Manages the processes of `poolctl run`: the private daemon, the command, and its orphans.
 *
 * poolctl is their subreaper, so a descendant whose parent ends becomes its child, and the tree has
 * ended when no such child is left. Signals stay blocked until poolctl exits and are read from a
 * descriptor, which works for PID 1 as for any process. */
#pragma once

#include <signal.h>
#include <stdint.h>

#include "client/ctl/run/children.h"
#include "client/ctl/run/private_daemon.h"

struct process_tree {
    struct private_daemon daemon;
    bool daemon_failed;
    bool finishing;        /* The daemon has been asked to stop. */
    pid_t parent;          /* This is 0 unless the daemon serves poolctl's parent. */
    pid_t command;         /* This is 0 unless the command runs. */
    int command_status;    /* This is the status that a shell would give. */
    int stop_signal;       /* This is the last signal that asked poolctl to stop. */
    struct pids inherited; /* Children from before poolctl's exec are left alone. */
    sigset_t original_mask;
    int signal_fd;
};

/* Returns once the daemon answers. If it does not, prints an error and returns the exit status. */
int process_tree_start(struct process_tree *tree, const char *config);
/* Runs the command and its descendants to their end. Returns false if it could not be started. */
bool process_tree_run(struct process_tree *tree, char **argv, int64_t grace_ms);
/* Runs no command, but waits until `parent` or the daemon has ended, or a signal says to stop. */
void process_tree_serve(struct process_tree *tree, pid_t parent);
/* Handles signals, exits and the daemon's log, waiting up to the timeout for any. */
void process_tree_poll(struct process_tree *tree, int timeout_ms);
/* Stops the daemon and cleans up. Call this even after a failed start. */
void process_tree_finish(struct process_tree *tree);
