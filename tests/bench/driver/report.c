#include "tests/bench/driver/report.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "tests/bench/harness/clock.h"

#define COLUMNS "  %-11s %10s  %-22s %6s  %-13s %-20s %-17s %s"

struct cell {
    char text[64];
};

static const struct cell absences[] = {
    [SAMPLE_MISSING] = {"not built"}, [SAMPLE_SKIPPED] = {"skipped"}, [SAMPLE_FAILED] = {"FAILED"}};

static struct cell format_figure(double figure, enum unit unit)
{
    /* A figure is shown with the last entry of its unit that it reaches. */
    static const struct {
        enum unit unit;
        double size;
        const char *name;
    } scales[] = {{UNIT_NS, 1, " ns"},    {UNIT_NS, 1e3, " us"},
                  {UNIT_NS, 1e6, " ms"},  {UNIT_BYTES, 1024.0 * 1024.0, " MiB"},
                  {UNIT_PERCENT, 1, "%"}, {UNIT_COUNT, 1, ""}};
    struct cell cell = {""};
    for (size_t i = 0; i < sizeof(scales) / sizeof(*scales); i++) {
        double scaled = figure / scales[i].size;
        if (scales[i].unit == unit && (!cell.text[0] || scaled >= 0.9995))
            snprintf(cell.text, sizeof(cell.text), "%.3g%s", scaled, scales[i].name);
    }
    return cell;
}

static struct cell format_ratio(double ratio, enum target target)
{
    struct cell cell;
    bool is_speed_up = target == TARGET_FASTER || ratio < 0.2;
    ratio = is_speed_up ? 1 / ratio : ratio;
    int decimals = ratio < 10 ? 2 : ratio < 100;
    snprintf(cell.text, sizeof(cell.text), "%.*fx%s", decimals, ratio,
             is_speed_up ? " faster" : "");
    return cell;
}

static struct cell format_target(const struct contender *contender, enum unit unit)
{
    struct cell cell = {""};
    if (contender->target == TARGET_UNDER)
        snprintf(cell.text, sizeof(cell.text), "under %.20s",
                 format_figure(contender->bound, unit).text);
    else if (contender->target == TARGET_AT_MOST)
        snprintf(cell.text, sizeof(cell.text), "at most %gx", contender->bound);
    else if (contender->target == TARGET_FASTER)
        snprintf(cell.text, sizeof(cell.text), "at least %gx faster", contender->bound);
    return cell;
}

static struct cell describe_series(const struct series *series, enum unit unit, struct cell *range,
                                   struct cell *rounds)
{
    double least, most, median = series_median(series, &least, &most);
    snprintf(rounds->text, sizeof(rounds->text), "%d", series->rounds);
    if (series->rounds > 1)
        snprintf(range->text, sizeof(range->text), "%.20s to %.20s",
                 format_figure(least, unit).text, format_figure(most, unit).text);
    return format_figure(median, unit);
}

static void print_trimmed(const char *line)
{
    size_t length = strlen(line);
    while (length > 0 && line[length - 1] == ' ')
        length--;
    printf("%.*s\n", (int)length, line);
}

static void print_cause(const char *text)
{
    printf("      ");
    for (; *text; text++) {
        if (*text == '\n')
            printf("\n      ");
        else
            putchar(iscntrl((unsigned char)*text) ? '?' : *text);
    }
    putchar('\n');
}

/* The maximum is that of all rounds, and the others are the rounds' medians. */
static void report_tail(const struct series *series)
{
    int rounds = series->rounds;
    double sorted[TAIL_PARTS][MAX_ROUNDS];
    double medians[TAIL_PARTS];
    memcpy(sorted, series->tails, sizeof(sorted));
    for (size_t part = 0; part < TAIL_PARTS; part++)
        medians[part] = median_of(sorted[part], rounds);
    printf("%26sp99.9 %s, maximum %s; the timer is %s of each\n", "",
           format_figure(medians[TAIL_P999], UNIT_NS).text,
           format_figure(sorted[TAIL_MAXIMUM][rounds - 1], UNIT_NS).text,
           format_figure(medians[TAIL_TIMER], UNIT_NS).text);
}

static void report_contender(const struct row *row, const struct series *series, size_t index,
                             struct score *score)
{
    const struct contender *contender = &row->contenders[index];
    const struct sample *last = &series[index].last;
    bool taken = last->status == SAMPLE_TAKEN;
    bool failed = last->status == SAMPLE_FAILED;
    enum verdict verdict = verdict_of(row, series, index);
    struct cell range = {""}, rounds = {""}, ratio = {""};
    struct cell median = taken ? describe_series(&series[index], row->unit, &range, &rounds)
                               : absences[last->status];
    if (index > 0 && taken && series_is_whole(&series[0]))
        ratio = format_ratio(series_ratio(&series[0], &series[index]), contender->target);

    char line[2 * SAMPLE_TEXT];
    snprintf(line, sizeof(line), COLUMNS, contender->label, median.text, range.text, rounds.text,
             ratio.text, format_target(contender, row->unit).text, verdict_name(verdict),
             failed ? "" : last->text);
    print_trimmed(line);
    if (taken && last->tail[TAIL_MAXIMUM] > 0)
        report_tail(&series[index]);
    if (failed)
        print_cause(last->text);
    score->verdicts[verdict]++;
    score->failed += failed;
}

void report_row(const struct row *row, const struct series *series, struct score *score)
{
    printf("\n%s: %s\n", row->name, row->title);
    for (size_t i = 0; i < row_contender_count(row); i++)
        report_contender(row, series, i, score);
    fflush(stdout);
}

static void print_processor(void)
{
    char line[256];
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    while (fgets(line, sizeof(line), file)) {
        const char *colon = strchr(line, ':');
        if (colon && strncmp(line, "model name", strlen("model name")) == 0) {
            printf(",%.*s", (int)strcspn(colon + 1, "\n"), colon + 1);
            break;
        }
    }
    fclose(file);
}

void report_head(const struct setting *setting, int rounds)
{
    struct utsname system;
    if (uname(&system) == 0)
        printf("%s %s, %s", system.sysname, system.release, system.machine);
    print_processor();
    if (setting->cpus[1] >= 0)
        printf("\nCPUs %d and %d", setting->cpus[0], setting->cpus[1]);
    else
        printf("\nCPU %d alone, which servers share with their clients", setting->cpus[0]);
    printf(
        "; rounds: %d at first, of %d ms. A ratio compares a row's first line with that line.\n\n",
        rounds, setting->ms);
    printf(COLUMNS "\n", "", "median", "range", "rounds", "ratio", "target", "verdict", "note");
}

void report_score(const struct score *score)
{
    const int *count = score->verdicts;
    printf("\nTargets: %d met, %d missed, %d too close to call, %d not judged. "
           "Failed measurements: %d.\n",
           count[VERDICT_MET], count[VERDICT_MISSED], count[VERDICT_CLOSE], count[VERDICT_UNJUDGED],
           score->failed);
}
