#include "tests/bench/driver/results.h"

#include <err.h>

#include "tests/bench/driver/verdict.h"

FILE *results_open(const char *path)
{
    FILE *file = fopen(path, "we");
    if (!file)
        err(1, "cannot create %s", path);
    fputs("row\theadline\tcontender\tunit\trounds\tmedian\tleast\tmost\tratio\ttarget\tbound\t"
          "verdict\n",
          file);
    return file;
}

static void add_contender(FILE *file, const struct row *row, const struct series *series,
                          size_t index)
{
    static const char *const units[] = {
        [UNIT_NS] = "ns", [UNIT_BYTES] = "bytes", [UNIT_PERCENT] = "%", [UNIT_COUNT] = "count"};
    static const char *const targets[] = {[TARGET_NONE] = "",
                                          [TARGET_UNDER] = "under",
                                          [TARGET_AT_MOST] = "at most",
                                          [TARGET_FASTER] = "faster"};
    const struct contender *contender = &row->contenders[index];
    double least, most, median = series_median(&series[index], &least, &most);
    fprintf(file, "%s\t%s\t%s\t%s\t%d\t%g\t%g\t%g\t", row->name, row->headline ? row->headline : "",
            contender->label, units[row->unit], series[index].rounds, median, least, most);
    if (index > 0 && series_is_whole(&series[0]))
        fprintf(file, "%g", series_ratio(&series[0], &series[index]));
    fprintf(file, "\t%s\t", targets[contender->target]);
    if (contender->target != TARGET_NONE)
        fprintf(file, "%g", contender->bound);
    fprintf(file, "\t%s\n", verdict_name(verdict_of(row, series, index)));
}

void results_add(FILE *file, const struct row *row, const struct series *series)
{
    for (size_t i = 0; i < row_contender_count(row); i++) {
        if (series_is_whole(&series[i]))
            add_contender(file, row, series, i);
    }
    if (fflush(file) != 0)
        err(1, "cannot write the results");
}
