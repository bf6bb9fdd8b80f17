#include "tests/bench/driver/report.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "tests/bench/harness/clock.h"

#define COLUMNS "  %-10s %10s  %-22s %-13s %-20s %-10s %s"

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
    } scales[] = {{UNIT_NS, 1, " ns"},
                  {UNIT_NS, 1e3, " us"},
                  {UNIT_NS, 1e6, " ms"},
                  {UNIT_BYTES, 1024.0 * 1024.0, " MiB"},
                  {UNIT_PERCENT, 1, "%"}};
    struct cell cell = {""};
    for (size_t i = 0; i < sizeof(scales) / sizeof(*scales); i++) {
        double scaled = figure / scales[i].size;
        if (scales[i].unit == unit && (!cell.text[0] || scaled >= 0.9995))
            snprintf(cell.text, sizeof(cell.text), "%.3g%s", scaled, scales[i].name);
    }
    return cell;
}

/* Returns the subject's time over the contender's, or the inverse if the target is a speed-up. */
static double median_ratio(const struct series *subject, const struct series *other,
                           enum target target, int rounds)
{
    double ratios[MAX_ROUNDS];
    for (int i = 0; i < rounds; i++) {
        double ratio = subject->figures[i] / other->figures[i];
        ratios[i] = target == TARGET_FASTER ? 1 / ratio : ratio;
    }
    return median_of(ratios, rounds);
}

static struct cell format_ratio(double ratio, enum target target)
{
    struct cell cell;
    int decimals = ratio < 10 ? 2 : ratio < 100;
    snprintf(cell.text, sizeof(cell.text), "%.*fx%s", decimals, ratio,
             target == TARGET_FASTER ? " faster" : "");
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

static const char *check_target(const struct contender *contender, bool known, double value,
                                struct score *score)
{
    if (contender->target == TARGET_NONE)
        return "";
    if (!known) {
        score->unjudged++;
        return "not judged";
    }
    bool met = (contender->target == TARGET_UNDER && value < contender->bound) ||
               (contender->target == TARGET_AT_MOST && value <= contender->bound) ||
               (contender->target == TARGET_FASTER && value >= contender->bound);
    score->met += met;
    score->missed += !met;
    return met ? "met" : "MISSED";
}

/* Returns the median. */
static double describe_series(const struct series *series, enum unit unit, int rounds,
                              struct cell *range)
{
    double sorted[MAX_ROUNDS];
    memcpy(sorted, series->figures, rounds * sizeof(*sorted));
    double median = median_of(sorted, rounds);
    if (rounds > 1)
        snprintf(range->text, sizeof(range->text), "%.20s to %.20s",
                 format_figure(sorted[0], unit).text, format_figure(sorted[rounds - 1], unit).text);
    return median;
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
static void report_tail(const struct series *series, int rounds)
{
    double sorted[TAIL_PARTS][MAX_ROUNDS];
    double medians[TAIL_PARTS];
    memcpy(sorted, series->tails, sizeof(sorted));
    for (size_t part = 0; part < TAIL_PARTS; part++)
        medians[part] = median_of(sorted[part], rounds);
    printf("%25sp99.9 %s, maximum %s; the timer is %s of each\n", "",
           format_figure(medians[TAIL_P999], UNIT_NS).text,
           format_figure(sorted[TAIL_MAXIMUM][rounds - 1], UNIT_NS).text,
           format_figure(medians[TAIL_TIMER], UNIT_NS).text);
}

static void report_at_worst(const struct row *row, bool known, double ratio, struct score *score)
{
    const struct contender looser = {.target = TARGET_AT_MOST, .bound = row->at_worst};
    char line[SAMPLE_TEXT];
    snprintf(line, sizeof(line), COLUMNS, "", "", "", "at the worst",
             format_target(&looser, row->unit).text, check_target(&looser, known, ratio, score),
             "");
    print_trimmed(line);
}

static void report_contender(const struct row *row, const struct series *series, size_t index,
                             int rounds, struct score *score)
{
    const struct contender *contender = &row->contenders[index];
    const struct sample *last = &series[index].last;
    bool taken = last->status == SAMPLE_TAKEN;
    bool failed = last->status == SAMPLE_FAILED;
    bool known = taken && series[0].last.status == SAMPLE_TAKEN;
    struct cell median;
    struct cell range = {""};
    struct cell ratio = {""};
    double value = 0;
    if (taken) {
        value = describe_series(&series[index], row->unit, rounds, &range);
        median = format_figure(value, row->unit);
    } else {
        median = absences[last->status];
    }
    if (known && index > 0) {
        value = median_ratio(&series[0], &series[index], contender->target, rounds);
        ratio = format_ratio(value, contender->target);
    }

    char line[2 * SAMPLE_TEXT];
    snprintf(line, sizeof(line), COLUMNS, contender->label, median.text, range.text, ratio.text,
             format_target(contender, row->unit).text, check_target(contender, known, value, score),
             failed ? "" : last->text);
    print_trimmed(line);
    if (row->at_worst > 0 && contender->target == TARGET_AT_MOST)
        report_at_worst(row, known, value, score);
    if (taken && last->tail[TAIL_MAXIMUM] > 0)
        report_tail(&series[index], rounds);
    if (failed)
        print_cause(last->text);
    score->failed += failed;
}

void report_row(const struct row *row, const struct series *series, int rounds, struct score *score)
{
    printf("\n%s: %s\n", row->name, row->title);
    for (size_t i = 0; i < row_contender_count(row); i++)
        report_contender(row, series, i, rounds, score);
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
    printf("; rounds: %d, of %d ms. A ratio compares a row's first line with that line.\n\n",
           rounds, setting->ms);
    printf(COLUMNS "\n", "", "median", "range", "ratio", "target", "verdict", "note");
}

void report_score(const struct score *score)
{
    printf("\nTargets: %d met, %d missed, %d not judged. Failed measurements: %d.\n", score->met,
           score->missed, score->unjudged, score->failed);
}
