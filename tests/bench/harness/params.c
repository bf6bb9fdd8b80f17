#include "tests/bench/harness/params.h"

#include <err.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "proto/wire/limits.h"

#define SETTING_PREFIX "pool."

struct key {
    const char *name;
    const char **text; /* or else a number within the bounds */
    long *number;
    long least, most;
};

static void key_set(const struct key *key, const char *value)
{
    if (key->text) {
        *key->text = value;
        return;
    }
    char *end;
    errno = 0;
    *key->number = strtol(value, &end, 10);
    if (errno || end == value || *end || *key->number < key->least || *key->number > key->most)
        errx(2, "%s must be %ld to %ld, not \"%s\"", key->name, key->least, key->most, value);
}

static bool params_set(struct params *params, const char *word)
{
    const struct key keys[] = {
        {"daemon", &params->daemon, NULL, 0, 0},
        {"folder", &params->folder, NULL, 0, 0},
        {"shape", &params->shape, NULL, 0, 0},
        {"figure", &params->figure, NULL, 0, 0},
        {"barriers", NULL, &params->barriers, 0, 1},
        {"every", NULL, &params->every, 1, INT_MAX},
        {"burst", NULL, &params->burst, 1, LIMIT_RELEASE_BATCH},
        {"top", NULL, &params->top, 0, 1},
        {"rate", NULL, &params->rate, 1, 1000},
        {"first_cpu", NULL, &params->first_cpu, 0, CPU_SETSIZE - 1},
        {"second_cpu", NULL, &params->second_cpu, -1, CPU_SETSIZE - 1},
        {"same_cpu", NULL, &params->same_cpu, 0, 1},
        {"ms", NULL, &params->ms, 1, INT_MAX},
        {"processes", NULL, &params->processes, 1, PARAMS_WORKERS},
        {"threads", NULL, &params->threads, 1, PARAMS_WORKERS},
        {"tail", NULL, &params->tail, 0, 1},
        {"exported", NULL, &params->exported, 0, 1},
        {"hold", NULL, &params->hold, 1, LIMIT_RELEASE_BATCH},
        {"write", NULL, &params->write, 0, 1},
        {"size", NULL, &params->size, 8, LIMIT_SLOT_SIZE},
        {"slots", NULL, &params->slots, 1, LIMIT_SLOTS},
        {"full", NULL, &params->full, 0, 99},
        {"pools", NULL, &params->pools, 1, LIMIT_POOLS},
        {"clients", NULL, &params->clients, 0, LIMIT_CLIENTS},
        {"held", NULL, &params->held, 1, LIMIT_ACQUIRE_BATCH},
        {"separate", NULL, &params->separate, 0, 1},
        {"open_all", NULL, &params->open_all, 0, 1},
        {"supervise", NULL, &params->supervise, 0, 1},
        {"away", NULL, &params->away, 0, 1},
        {"neighbours", NULL, &params->neighbours, 0, 1},
        {"depth", NULL, &params->depth, 1, LIMIT_CHANNEL_DEPTH},
        {"sleep", NULL, &params->sleep, 0, 1},
        {"spin_us", NULL, &params->spin_us, 0, INT_MAX},
        {"header", NULL, &params->header, 8, LIMIT_HEADER},
        {"calls", NULL, &params->calls, 0, 1},
        {"many", NULL, &params->many, 0, 1},
    };
    for (size_t i = 0; i < sizeof(keys) / sizeof(*keys); i++) {
        size_t length = strlen(keys[i].name);
        if (strncmp(word, keys[i].name, length) == 0 && word[length] == '=') {
            key_set(&keys[i], word + length + 1);
            return true;
        }
    }
    return false;
}

void params_parse(int argc, char **argv, struct params *out)
{
    *out = (struct params){.second_cpu = 1,
                           .ms = 40,
                           .shape = "cycle",
                           .figure = "time",
                           .processes = 1,
                           .threads = 1,
                           .held = 1,
                           .hold = 1,
                           .size = 4096,
                           .slots = 4096,
                           .pools = 1,
                           .depth = 128};
    for (int i = 1; i < argc; i++) {
        if (strncmp(argv[i], SETTING_PREFIX, strlen(SETTING_PREFIX)) == 0) {
            if (out->setting_count == PARAMS_SETTINGS)
                errx(2, "more than %d pool settings", PARAMS_SETTINGS);
            out->settings[out->setting_count++] = argv[i] + strlen(SETTING_PREFIX);
        } else if (!params_set(out, argv[i])) {
            errx(2, "unknown parameter \"%s\"", argv[i]);
        }
    }
    if (strcmp(out->figure, "time") != 0 && strcmp(out->figure, "barriers") != 0)
        errx(2, "figure must be time or barriers, not \"%s\"", out->figure);
    if (!out->daemon || !out->folder)
        errx(2, "daemon=PATH and folder=PATH are required; `bench` passes them");
}

int params_worker_cpu(const struct params *params, int worker)
{
    if (worker > 0 && params->second_cpu < 0)
        errx(1, "this row needs two CPUs");
    return (int)(worker % 2 ? params->second_cpu : params->first_cpu);
}

int params_server_cpu(const struct params *params)
{
    bool shared = params->same_cpu || params->second_cpu < 0;
    return (int)(shared ? params->first_cpu : params->second_cpu);
}
