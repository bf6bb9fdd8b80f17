#include <err.h>
#include <stdio.h>
#include <string.h>

#include "tests/bench/harness/daemon.h"
#include "tests/bench/harness/idle_clients.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/probe/probe.h"

static const struct {
    const char *shape;
    probe_fn *measure;
} probes[] = {
    {"connect", probe_connect},
    {"reclaim", probe_reclaim},
    {"reclaim-worst", probe_reclaim_worst},
#ifndef OTHER_BUILD
    {"no-server", probe_no_server},
    {"no-server-worst", probe_no_server_worst},
#endif
    {"memory", probe_memory},
    {"idle", probe_idle},
    {"ping", probe_ping},
    {"stats", probe_stats},
    {"restart", probe_restart},
    {"ping-flood", probe_ping_flood},
    {"ping-kills", probe_ping_kills},
};

static probe_fn *probe_find(const char *shape)
{
    for (size_t i = 0; i < sizeof(probes) / sizeof(*probes); i++) {
        if (strcmp(probes[i].shape, shape) == 0)
            return probes[i].measure;
    }
    errx(2, "unknown shape \"%s\"", shape);
}

int main(int argc, char **argv)
{
    struct params params;
    params_parse(argc, argv, &params);
    probe_fn *measure = probe_find(params.shape);
    pid_t daemon_pid = daemon_start(&params);
    idle_clients_start(&params);
    process_pin(params_worker_cpu(&params, 0));
    double figure = measure(&params, daemon_pid);
    daemon_stop();
    printf("%.9g\n", figure);
    return 0;
}
