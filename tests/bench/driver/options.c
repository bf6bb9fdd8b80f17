#include "tests/bench/driver/options.h"

#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/driver/series.h"

#define MAX_MS 10000
#define MAX_EXTRA_MS 600000

static const char usage[] =
    "usage: bench [OPTION]... [ROW]...\n"
    "Measures poold beside its peers. A ROW is a name, or a group: `direct` is every `direct-*`.\n"
    "`headline` is the rows of the plot.\n"
    "\n"
    "  --rounds N      interleaved rounds for each row (default 7)\n"
    "  --extra-ms N    time for further rounds of a row that is too close to call (default 3000)\n"
    "  --ms N          milliseconds that each loop is timed in a round (default 40)\n"
    "  --cpus A,B      the CPUs to pin to (default: the first two that are separate cores)\n"
    "  --against DIR   also compare each row with the poold and bench/ of that build\n"
    "  --results FILE  also write the figures there, with tabs between them\n"
    "  --list          name the rows, and measure nothing\n"
    "\n"
    "Exits with 1 if a measurement failed. A missed target or an absent peer is only reported.\n";

static int parse_count(const char *option, const char *text, int most)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > most)
        errx(2, "%s takes a number from 1 to %d, not \"%s\"", option, most, text);
    return (int)value;
}

static void parse_cpus(const char *text, const cpu_set_t *allowed, int cpus[2])
{
    const char *next = text;
    for (int i = 0; i < 2; i++) {
        char *end;
        long cpu = strtol(next, &end, 10);
        if (end == next || *end != (i == 0 ? ',' : '\0') || (i == 1 && cpu == cpus[0]))
            errx(2, "--cpus takes two different CPUs, such as 2,3, not \"%s\"", text);
        if (cpu < 0 || cpu >= CPU_SETSIZE || !CPU_ISSET(cpu, allowed))
            errx(2, "--cpus: this process may not run on CPU %ld", cpu);
        cpus[i] = (int)cpu;
        next = end + 1;
    }
}

/* Names a core by the first of its hardware threads. */
static long core_of(int cpu)
{
    char path[96];
    char line[32];
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
             cpu);
    FILE *file = fopen(path, "re");
    if (!file)
        return cpu;
    long core = fgets(line, sizeof(line), file) ? strtol(line, NULL, 10) : cpu;
    fclose(file);
    return core;
}

static void choose_cpus(const cpu_set_t *allowed, int cpus[2])
{
    cpus[0] = cpus[1] = -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, allowed))
            continue;
        cpus[cpus[0] >= 0] = cpu;
        if (core_of(cpu) != core_of(cpus[0]))
            return;
    }
}

static bool is_row_name(const char *pattern)
{
    for (size_t i = 0; i < row_count; i++) {
        if (strcmp(pattern, rows[i].name) == 0)
            return true;
    }
    return false;
}

/* A row's name is never a group, so that each row can be run alone. */
static bool pattern_matches(const char *pattern, const struct row *row)
{
    if (strcmp(pattern, "headline") == 0)
        return row->headline;
    size_t length = strlen(pattern);
    return strncmp(row->name, pattern, length) == 0 &&
           row->name[length] == (is_row_name(pattern) ? '\0' : '-');
}

static void check_pattern(const char *pattern)
{
    for (size_t i = 0; i < row_count; i++) {
        if (pattern_matches(pattern, &rows[i]))
            return;
    }
    errx(2, "there is no row \"%s\"; --list names them", pattern);
}

bool options_select(const struct options *options, const struct row *row)
{
    for (int i = 0; i < options->pattern_count; i++) {
        if (pattern_matches(options->patterns[i], row))
            return true;
    }
    return options->pattern_count == 0;
}

static const char *check_build(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/bench/poold", folder);
    if (access(path, X_OK) < 0)
        err(2, "--against: `make run-bench AGAINST=%s` builds what is needed in place of %s",
            folder, path);
    return folder;
}

static void apply_option(int option, const cpu_set_t *allowed, struct options *out)
{
    switch (option) {
    case 'r':
        out->rounds = parse_count("--rounds", optarg, MAX_ROUNDS);
        break;
    case 'm':
        out->ms = parse_count("--ms", optarg, MAX_MS);
        break;
    case 'e':
        out->extra_ms = parse_count("--extra-ms", optarg, MAX_EXTRA_MS);
        break;
    case 'a':
        out->against = check_build(optarg);
        break;
    case 'o':
        out->results = optarg;
        break;
    case 'c':
        parse_cpus(optarg, allowed, out->cpus);
        break;
    case 'l':
        out->list = true;
        break;
    case 'h':
        fputs(usage, stdout);
        exit(0);
    default:
        errx(2, "see --help");
    }
}

void options_parse(int argc, char **argv, struct options *out)
{
    static const struct option known[] = {{"rounds", required_argument, NULL, 'r'},
                                          {"ms", required_argument, NULL, 'm'},
                                          {"cpus", required_argument, NULL, 'c'},
                                          {"list", no_argument, NULL, 'l'},
                                          {"extra-ms", required_argument, NULL, 'e'},
                                          {"against", required_argument, NULL, 'a'},
                                          {"results", required_argument, NULL, 'o'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        err(1, "cannot learn which CPUs to use");
    *out = (struct options){.rounds = 7, .ms = 40, .extra_ms = 3000};
    choose_cpus(&allowed, out->cpus);

    int option;
    while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1)
        apply_option(option, &allowed, out);
    out->patterns = argv + optind;
    out->pattern_count = argc - optind;
    for (int i = 0; i < out->pattern_count; i++)
        check_pattern(out->patterns[i]);
}
