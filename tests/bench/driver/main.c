/* This is the benchmark's driver. For each row it runs rounds, and in each round takes one sample
 * of every contender, so that a drift in the machine's speed affects them all alike. It times
 * nothing itself. */
#include <err.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/driver/options.h"
#include "tests/bench/driver/report.h"
#include "tests/bench/driver/results.h"
#include "tests/bench/harness/clock.h"

/* A peer that is only shown, and has no target, gets no more than this part of the rounds. */
#define SHOWN_PART 2
/* A run spends no more than this many rows' allowances on further rounds. */
#define ALLOWANCES 30

static volatile sig_atomic_t stop_signal;

static void on_stop(int signal_number)
{
    stop_signal = signal_number;
}

/* The sample in progress is left to finish, since a peer that is killed leaves files behind. */
static void catch_stop_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < sizeof(signals) / sizeof(*signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_stop}, NULL);
}

static void setting_init(struct setting *setting, const struct options *options)
{
    *setting = (struct setting){.cpus = {options->cpus[0], options->cpus[1]}, .ms = options->ms};
    char *slash = realpath("/proc/self/exe", setting->programs);
    if (!slash || !(slash = strrchr(slash, '/')))
        err(1, "cannot find this program's folder");
    *slash = '\0';
    if (options->against)
        snprintf(setting->other_programs, sizeof(setting->other_programs), "%s/bench",
                 options->against);

    const char *parent = getenv("TMPDIR");
    snprintf(setting->folder, sizeof(setting->folder), "%s/poold-bench-XXXXXX",
             parent && *parent ? parent : "/tmp");
    if (!mkdtemp(setting->folder))
        err(1, "cannot create %s", setting->folder);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    if (remove(path) < 0)
        warn("cannot remove %s", path);
    return 0;
}

struct run {
    const struct options *options;
    struct setting setting;
    struct score score;
    FILE *results;
    int64_t extra_ns; /* that is left for further rounds */
};

/* Every other round runs backwards, so that no contender always follows the same one. Bit i of
 * `chosen` stands for contender i. */
static void run_round(const struct run *run, const struct row *row, struct series *series,
                      unsigned chosen, int round)
{
    size_t count = row_contender_count(row);
    for (size_t turn = 0; turn < count && !stop_signal; turn++) {
        size_t i = round % 2 ? count - 1 - turn : turn;
        struct sample sample;
        if (!(chosen & 1u << i) || !series_is_whole(&series[i]))
            continue;
        sample_take(&run->setting, row, &row->contenders[i], &sample);
        series_add(&series[i], &sample);
    }
}

/* A row that has a target is run for that, and the rest are beside it. */
static unsigned needed_contenders(const struct row *row)
{
    unsigned judged = 0;
    for (size_t i = 0; i < row_contender_count(row); i++)
        judged |= (unsigned)(row->contenders[i].target != TARGET_NONE) << i;
    return judged ? judged | 1 : ~0u;
}

static unsigned close_contenders(const struct row *row, const struct series *series)
{
    unsigned close = 0;
    for (size_t i = 0; i < row_contender_count(row); i++)
        close |= (unsigned)(verdict_of(row, series, i) == VERDICT_CLOSE) << i;
    return close;
}

/* Begins none that would not fit, if it took `round_ns`. */
static void run_further_rounds(struct run *run, const struct row *row, struct series *series,
                               int64_t round_ns)
{
    int64_t start = clock_ns(), allowed = run->options->extra_ms * NS_PER_MS;
    allowed = allowed < run->extra_ns ? allowed : run->extra_ns;
    unsigned close;
    while (!stop_signal && series->rounds < MAX_ROUNDS && clock_ns() - start + round_ns < allowed &&
           (close = close_contenders(row, series)))
        run_round(run, row, series, close | 1, series->rounds);
    run->extra_ns -= clock_ns() - start;
}

static void add_other_build(const struct setting *setting, struct row *row)
{
    const struct contender other = {other_build, row->contenders[0].command, TARGET_AT_MOST, FLAT};
    if (!row->own_build_only && *setting->other_programs && sample_can_run(setting, &other))
        row->contenders[row_contender_count(row)] = other;
}

static void run_row(struct run *run, struct row row)
{
    static struct series series[ROW_CONTENDERS];
    memset(series, 0, sizeof(series));
    unsigned needed = needed_contenders(&row) | 1u << row_contender_count(&row);
    add_other_build(&run->setting, &row);
    int rounds = run->options->rounds;
    if (row.few_rounds > 0 && rounds > row.few_rounds)
        rounds = row.few_rounds;
    int64_t start = 0;
    for (int round = 0; round < rounds; round++) {
        start = clock_ns();
        run_round(run, &row, series, round == 0 || round < rounds / SHOWN_PART ? ~0u : needed,
                  round);
    }
    run_further_rounds(run, &row, series, clock_ns() - start);
    if (stop_signal)
        return;
    report_row(&row, series, &run->score);
    if (run->results)
        results_add(run->results, &row, series);
}

static void list_rows(const struct options *options)
{
    for (size_t i = 0; i < row_count; i++) {
        if (options_select(options, &rows[i]))
            printf("%-24s %s\n", rows[i].name, rows[i].title);
    }
}

int main(int argc, char **argv)
{
    struct options options;
    options_parse(argc, argv, &options);
    if (options.list) {
        list_rows(&options);
        return 0;
    }

    struct run run = {.options = &options,
                      .results = options.results ? results_open(options.results) : NULL,
                      .extra_ns = options.extra_ms * NS_PER_MS * ALLOWANCES};
    catch_stop_signals();
    setting_init(&run.setting, &options);
    report_head(&run.setting, options.rounds);
    for (size_t i = 0; i < row_count; i++) {
        if (options_select(&options, &rows[i]))
            run_row(&run, rows[i]);
    }
    nftw(run.setting.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    if (stop_signal)
        errx(128 + stop_signal, "stopped: %s", strsignal(stop_signal));
    report_score(&run.score);
    return run.score.failed > 0;
}
