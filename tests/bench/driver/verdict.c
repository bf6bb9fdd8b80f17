#include "tests/bench/driver/verdict.h"

#include <math.h>

#define CHANCE 0.01
/* A slow row has too few rounds for the test. They suffice if all are this far from the bound. */
#define CLEAR_MARGIN 1.25
#define CLEAR_ROUNDS 3

/* Returns the chance of at most `few` heads in `rounds` tosses of a coin. */
static double chance_of(int few, int rounds)
{
    double term = ldexp(1, -rounds), sum = term;
    for (int heads = 1; heads <= few; heads++) {
        term *= (double)(rounds - heads + 1) / heads;
        sum += term;
    }
    return sum;
}

/* Returns a round's figure or ratio as a share of what the target allows. */
static double share_of_bound(const struct contender *contender, const struct series *subject,
                             const struct series *own, int round)
{
    if (contender->target == TARGET_UNDER)
        return own->figures[round] / contender->bound;
    double ratio = subject->figures[round] / own->figures[round];
    return contender->target == TARGET_FASTER ? ratio * contender->bound : ratio / contender->bound;
}

enum verdict verdict_of(const struct row *row, const struct series *series, size_t index)
{
    const struct contender *contender = &row->contenders[index];
    if (contender->target == TARGET_NONE)
        return VERDICT_NONE;
    if (!series_is_whole(&series[0]) || !series_is_whole(&series[index]))
        return VERDICT_UNJUDGED;
    int rounds = series[index].rounds, met = 0, clear = 0;
    for (int round = 0; round < rounds; round++) {
        double share = share_of_bound(contender, &series[0], &series[index], round);
        met += contender->target == TARGET_UNDER ? share < 1 : share <= 1;
        clear += share * CLEAR_MARGIN < 1 || share > CLEAR_MARGIN;
    }
    int few = met < rounds - met ? met : rounds - met;
    bool is_steady = row->few_rounds == 1 && row->unit != UNIT_NS;
    bool is_clear = clear == rounds && (rounds >= CLEAR_ROUNDS || rounds == row->few_rounds);
    if (chance_of(few, rounds) > CHANCE && !(few == 0 && (is_steady || is_clear)))
        return VERDICT_CLOSE;
    return met > few ? VERDICT_MET : VERDICT_MISSED;
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICTS] = {"", "not judged", "too close to call", "met",
                                                "MISSED"};
    return names[verdict];
}
