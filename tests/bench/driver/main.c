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

/* Every other round runs backwards, so that no contender always follows the same one. */
static void run_round(const struct setting *setting, const struct row *row, int round,
                      struct series *series)
{
    size_t count = row_contender_count(row);
    for (size_t turn = 0; turn < count && !stop_signal; turn++) {
        size_t i = round % 2 ? count - 1 - turn : turn;
        if (round > 0 && series[i].last.status != SAMPLE_TAKEN)
            continue;
        sample_take(setting, row, &row->contenders[i], &series[i].last);
        series[i].figures[round] = series[i].last.figure;
        for (size_t part = 0; part < TAIL_PARTS; part++)
            series[i].tails[part][round] = series[i].last.tail[part];
    }
}

static void run_row(const struct setting *setting, const struct row *row, int rounds,
                    struct score *score)
{
    static struct series series[ROW_CONTENDERS];
    if (row->max_rounds > 0 && rounds > row->max_rounds)
        rounds = row->max_rounds;
    for (int round = 0; round < rounds; round++)
        run_round(setting, row, round, series);
    if (!stop_signal)
        report_row(row, series, rounds, score);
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

    struct setting setting;
    struct score score = {0};
    catch_stop_signals();
    setting_init(&setting, &options);
    report_head(&setting, options.rounds);
    for (size_t i = 0; i < row_count; i++) {
        if (options_select(&options, &rows[i]))
            run_row(&setting, &rows[i], options.rounds, &score);
    }
    nftw(setting.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    if (stop_signal)
        errx(128 + stop_signal, "stopped: %s", strsignal(stop_signal));
    report_score(&score);
    return score.failed > 0;
}
