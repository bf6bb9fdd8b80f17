/* Tests how the benchmark judges a target. */
#include "tests/bench/driver/verdict.h"
#include "tests/support/testing.h"

/* The subject takes `usual` times as long as its peer, but `odd` times in the first rounds. */
static enum verdict judge(enum target target, double bound, int rounds, double usual,
                          int odd_rounds, double odd)
{
    static struct series series[2];
    const struct row row = {.contenders = {{.label = "subject"}, {"peer", "", target, bound}}};
    series[0].rounds = series[1].rounds = rounds;
    for (int i = 0; i < rounds; i++) {
        series[1].figures[i] = 10.0 * (i + 1); /* the machine drifts */
        series[0].figures[i] = series[1].figures[i] * (i < odd_rounds ? odd : usual);
    }
    return verdict_of(&row, series, 1);
}

static void a_near_result_needs_seven_rounds_that_agree(void **state)
{
    (void)state;
    assert_int_equal(judge(TARGET_AT_MOST, 1, 6, 0.99, 0, 0), VERDICT_CLOSE);
    assert_int_equal(judge(TARGET_AT_MOST, 1, 7, 0.99, 0, 0), VERDICT_MET);
    assert_int_equal(judge(TARGET_AT_MOST, 1, 7, 1.01, 0, 0), VERDICT_MISSED);
    assert_int_equal(judge(TARGET_FASTER, 5, 7, 0.19, 0, 0), VERDICT_MET);
    assert_int_equal(judge(TARGET_FASTER, 5, 7, 0.21, 0, 0), VERDICT_MISSED);
}

static void a_round_that_disagrees_needs_more(void **state)
{
    (void)state;
    assert_int_equal(judge(TARGET_AT_MOST, 1, 10, 0.5, 1, 2), VERDICT_CLOSE);
    assert_int_equal(judge(TARGET_AT_MOST, 1, 11, 0.5, 1, 2), VERDICT_MET);
    assert_int_equal(judge(TARGET_AT_MOST, 1, MAX_ROUNDS, 0.9, 480, 1.1), VERDICT_CLOSE);
    assert_int_equal(judge(TARGET_AT_MOST, 1, MAX_ROUNDS, 0.9, 600, 1.1), VERDICT_MISSED);
}

static void a_clear_result_needs_three(void **state)
{
    (void)state;
    assert_int_equal(judge(TARGET_AT_MOST, 1, 2, 0.5, 0, 0), VERDICT_CLOSE);
    assert_int_equal(judge(TARGET_AT_MOST, 1, 3, 0.5, 0, 0), VERDICT_MET);
    assert_int_equal(judge(TARGET_AT_MOST, 1, 3, 2, 0, 0), VERDICT_MISSED);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_near_result_needs_seven_rounds_that_agree),
        TEST(a_round_that_disagrees_needs_more),
        TEST(a_clear_result_needs_three),
    };
    return RUN_TESTS(tests, argc, argv);
}
