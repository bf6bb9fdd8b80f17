/* Pool settings without a file: values, their text, derived defaults and the checks between keys.
 */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "daemon/config/derive.h"
#include "daemon/config/name.h"
#include "daemon/config/pool_settings.h"
#include "tests/support/testing.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)

static void set(struct pool_settings *settings, enum pool_key key, const char *value)
{
    struct cause cause;

    if (!config_key_set(&pool_key_table.keys[key], settings, value, &cause))
        FAIL("%s", cause.text);
    settings->given |= UINT64_C(1) << key;
}

/* `pairs` reads "key=value key=value". */
static struct pool_settings unfinished(const char *pairs)
{
    struct pool_settings settings;
    char *rest = text_of("%s", pairs);

    pool_settings_init(&settings);
    while (rest) {
        char *value = strsep(&rest, " ");
        int key = config_key_find(&pool_key_table, strsep(&value, "="));
        assert_in_range(key, 0, POOL_KEY_COUNT - 1);
        set(&settings, (enum pool_key)key, value);
    }
    return settings;
}

static void finish(struct pool_settings *settings)
{
    enum pool_key blame;
    struct cause cause;

    if (!pool_settings_finish(settings, &blame, &cause))
        FAIL("%s", cause.text);
}

static void values_are_read_and_written_back(void **state)
{
    static const struct {
        enum pool_key key;
        const char *text;
        uint64_t value;
        const char *written;
    } cases[] = {
        {POOL_KEY_SLOT_SIZE, "1", 1, "1"},
        {POOL_KEY_SLOT_SIZE, "100 Bytes", 100, "100"},
        {POOL_KEY_SLOT_SIZE, "4096.0", 4 * KIB, "4K"},
        {POOL_KEY_SLOT_SIZE, "4kb", 4 * KIB, "4K"},
        {POOL_KEY_SLOT_SIZE, " 4 MiB ", 4 * MIB, "4M"},
        {POOL_KEY_SLOT_SIZE, "4\u00a0Mi", 4 * MIB, "4M"},
        {POOL_KEY_SLOT_SIZE, "1.5M", 1536 * KIB, "1536K"},
        {POOL_KEY_SLOT_SIZE, ".5g", 512 * MIB, "512M"},
        {POOL_KEY_SLOT_SIZE, "1.1K", 1127, "1127"},
        {POOL_KEY_SLOT_SIZE, "1G", GIB, "1G"},
        {POOL_KEY_SLOTS, "1_000", 1000, "1000"},
        {POOL_KEY_SLOTS, "010", 10, "10"},
        {POOL_KEY_SLOTS, "+16777216", 16 * MIB, "16777216"},
        {POOL_KEY_MAX_IDLE, "0", 0, "0"},
        {POOL_KEY_MAX_SLOTS, "Unlimited", SETTING_UNLIMITED, "unlimited"},
        {POOL_KEY_TTL, "250ms", 250, "250ms"},
        {POOL_KEY_TTL, "1.5s", 1500, "1500ms"},
        {POOL_KEY_TTL, "2 min", 120000, "2min"},
        {POOL_KEY_TTL, "90 Seconds", 90000, "90s"},
        {POOL_KEY_TTL, "0.5h", 1800000, "30min"},
        {POOL_KEY_TTL, "1m30s", 90000, "90s"},
        {POOL_KEY_TTL, "1 hour 0.5 min", 3630000, "3630s"},
        {POOL_KEY_TTL, "2.4999ms", 2, "2ms"},
        {POOL_KEY_TTL, "2.5ms", 3, "3ms"},
        {POOL_KEY_TTL, "0.0000000001ms", 1, "1ms"},
        {POOL_KEY_TTL, "24d", 2073600000, "24d"},
        {POOL_KEY_TTL, "0", 0, "never"},
        {POOL_KEY_TTL, "NEVER", 0, "never"},
        {POOL_KEY_LOCK, "On", 1, "yes"},
        {POOL_KEY_LOCK, "TRUE", 1, "yes"},
        {POOL_KEY_SIZE_CLASS, "0", 0, "no"},
        {POOL_KEY_MODE, "Brokered", 1, "brokered"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pool_settings settings = unfinished("ttl=1s max_idle=1");
        char text[SETTING_TEXT_MAX];
        set(&settings, cases[i].key, cases[i].text);
        assert_int_equal(pool_settings_get(&settings, cases[i].key), cases[i].value);
        assert_string_equal(pool_settings_format(&settings, cases[i].key, text), cases[i].written);
        set(&settings, cases[i].key, text);
        assert_int_equal(pool_settings_get(&settings, cases[i].key), cases[i].value);
    }
}

static void bad_values_are_refused_with_the_fix(void **state)
{
    static const char comma[] =
        "has an ambiguous comma; write thousands as 1000 or 1_000, and fractions as 1.5";
    static const char point[] = "has an ambiguous point; write thousands as 1000 or 1_000";
    static const struct {
        enum pool_key key;
        const char *text;
        const char *why;
    } cases[] = {
        {POOL_KEY_SLOTS, "1,000", comma},
        {POOL_KEY_SLOT_SIZE, "1,5G", comma},
        {POOL_KEY_SLOTS, "1.000", point},
        {POOL_KEY_SLOT_SIZE, "4.096", point},
        {POOL_KEY_SLOTS, "1 000", "is not one number; write thousands as 1000 or 1_000"},
        {POOL_KEY_SLOTS, "4m", "is ambiguous as a count; write 4000000 or 4194304"},
        {POOL_KEY_SLOTS, "4 slots", "is not a plain number; a count takes no unit"},
        {POOL_KEY_SLOTS, "1.5", "is not a whole number"},
        {POOL_KEY_SLOTS, "0x10", "is hexadecimal; write it in decimal"},
        {POOL_KEY_SLOTS, "unlimited", "is not a number"},
        {POOL_KEY_SLOTS, "16777217", "is out of range; use 0 to 16777216"},
        {POOL_KEY_SLOTS, "18446744073709551617", "is out of range; use 0 to 16777216"},
        {POOL_KEY_MAX_SLOTS, "18446744073709551615",
         "is out of range; use 1 to 16777216, or unlimited"},
        {POOL_KEY_MAX_SLOTS, "0", "is out of range; use 1 to 16777216, or unlimited"},
        {POOL_KEY_MAX_SLOTS, "-1", "is negative; for no limit, write unlimited"},
        {POOL_KEY_SLOT_SIZE, "0", "is out of range; use 1 to 1G"},
        {POOL_KEY_SLOT_SIZE, "1.5G", "is out of range; use 1 to 1G"},
        {POOL_KEY_SLOT_SIZE, "16777216.000001T", "is out of range; use 1 to 1G"},
        {POOL_KEY_SLOT_SIZE, "1.0000001M", "has more than six decimals"},
        {POOL_KEY_SLOT_SIZE, "1.5", "is not a whole number of bytes; add a unit such as K or M"},
        {POOL_KEY_SLOT_SIZE, "4 Mbit", "has the unknown unit \"Mbit\"; use B, K, M, G or T"},
        {POOL_KEY_ALIGN, "48", "is not a power of two"},
        {POOL_KEY_TTL, "30", "needs a unit; write 30ms, 30s or 30min"},
        {POOL_KEY_TTL, "0.5", "needs a unit; write 0.5ms, 0.5s or 0.5min"},
        {POOL_KEY_TTL, "1h30", "needs a unit; write 1h30ms, 1h30s or 1h30min"},
        {POOL_KEY_TTL, "1h 0", "needs a unit; write 1h 0ms, 1h 0s or 1h 0min"},
        {POOL_KEY_TTL, "1h -5m", "has the unknown unit \"h -5m\"; use ms, s, min, h or d"},
        {POOL_KEY_TTL, "1h1,5m", comma},
        {POOL_KEY_TTL, "99999999999999999999d1s",
         "is out of range; use 0ms to 2147483647ms, or never"},
        {POOL_KEY_TTL, "5us", "has the unknown unit \"us\"; use ms, s, min, h or d"},
        {POOL_KEY_TTL, "25d", "is out of range; use 0ms to 2147483647ms, or never"},
        {POOL_KEY_LOCK, "maybe", "is neither yes nor no"},
        {POOL_KEY_MODE, "broker", "is neither direct nor brokered; did you mean \"brokered\"?"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pool_settings before = unfinished("slots=7");
        struct pool_settings settings = before;
        struct cause cause;
        assert_false(
            config_key_set(&pool_key_table.keys[cases[i].key], &settings, cases[i].text, &cause));
        assert_string_equal(cause.text, text_of("%s: \"%s\" %s", pool_key_name(cases[i].key),
                                                cases[i].text, cases[i].why));
        assert_memory_equal(&settings, &before, sizeof before);
    }
}

static void every_key_has_its_own_field(void **state)
{
    struct pool_settings got =
        unfinished("slot_size=100 slots=2 max_slots=30 reserve=40 align=8 mode=brokered "
                   "leak_after=5ms grow_by=6 min_idle=7 max_idle=9 idle_timeout=10ms prefault=yes "
                   "order=fifo quarantine=11ms ttl=12ms per_client_max=13 reset=zero "
                   "offer_ttl=14ms");

    (void)state;
    assert_true(got.slot_size == 100 && got.slots == 2 && got.max_slots == 30 && got.reserve == 40);
    assert_true(got.align == 8 && got.leak_after_ms == 5 && got.grow_by == 6 && got.min_idle == 7);
    assert_true(got.max_idle == 9 && got.idle_timeout_ms == 10 && got.quarantine_ms == 11);
    assert_true(got.ttl_ms == 12 && got.per_client_max == 13 && got.offer_ttl_ms == 14);
    assert_true(got.brokered && got.prefault && got.fifo && got.zero && got.size_class);
    assert_false(got.strict || got.lock || got.huge_pages || got.reuse_on_expiry);
    assert_true(unfinished("audit=strict").strict && unfinished("lock=yes").lock);
    assert_true(unfinished("huge_pages=yes").huge_pages);
    assert_true(unfinished("on_expiry=reuse").reuse_on_expiry);
}

static void defaults_follow_from_the_other_keys(void **state)
{
    static const struct {
        const char *pairs;
        uint64_t stride, grow_by, reserve;
    } cases[] = {
        {"slot_size=1 slots=10", 64, 10, 65536},
        {"slot_size=1 slots=10 align=1", 1, 10, 65536},
        {"slot_size=65 slots=100000", 128, 1024, 400000},
        {"slot_size=64 slots=1 audit=strict", 128, 1, 65536},
        {"slot_size=4095 max_slots=1000", 4096, 256, 65536},
        {"slot_size=4M slots=16 max_slots=32", 4 * MIB, 1, 256},
        {"slot_size=1G slots=1", GIB, 1, 16},
        {"slot_size=1G max_slots=1000", GIB, 1, 1024},
        {"slot_size=64 slots=8000000", 64, 1024, 16 * MIB},
        {"slot_size=64 max_slots=unlimited", 64, 1024, MIB},
        {"slot_size=1M max_slots=unlimited", MIB, 1, 65536},
        {"slot_size=1G slots=100 max_slots=unlimited", GIB, 1, 100},
        {"slot_size=64 slots=4 grow_by=2 reserve=5", 64, 2, 5},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pool_settings settings = unfinished(cases[i].pairs);
        finish(&settings);
        if (settings.stride != cases[i].stride || settings.grow_by != cases[i].grow_by ||
            settings.reserve != cases[i].reserve)
            FAIL("%s: stride %" PRIu64 ", grow_by %" PRIu64 ", reserve %" PRIu64, cases[i].pairs,
                 settings.stride, settings.grow_by, settings.reserve);
    }
}

static void finishing_again_derives_anew(void **state)
{
    struct pool_settings settings = unfinished("slot_size=4K slots=8");

    (void)state;
    finish(&settings);
    assert_int_equal(settings.align, 4096);
    assert_int_equal(settings.max_slots, 8);
    assert_int_equal(settings.leak_after_ms, 300000);
    assert_int_equal(settings.offer_ttl_ms, 60000);
    set(&settings, POOL_KEY_SLOTS, "12");
    finish(&settings);
    assert_int_equal(settings.max_slots, 12);
    assert_int_equal(settings.grow_by, 12);
    assert_false(pool_settings_is_given(&settings, POOL_KEY_MAX_SLOTS));
}

static void keys_are_checked_against_each_other(void **state)
{
    static const char *const cases[][3] = {
        {"slots=1", "slot_size", "slot_size is missing; add one, such as slot_size = 4K"},
        {"slot_size=1", "slots", "slots is missing; give slots, max_slots or both"},
        {"slot_size=1 slots=0", "slots",
         "slots is 0, so the pool could never hold a slot; add max_slots to let it grow"},
        {"slot_size=1 slots=9 max_slots=8", "max_slots", "slots (9) is more than max_slots (8)"},
        {"slot_size=1 max_slots=9 reserve=8", "reserve", "max_slots (9) is more than reserve (8)"},
        {"slot_size=1 slots=9 max_slots=unlimited reserve=8", "reserve",
         "slots (9) is more than reserve (8)"},
        {"slot_size=1 slots=9 min_idle=3 max_idle=2", "min_idle",
         "min_idle (3) is more than max_idle (2)"},
        {"slot_size=1 slots=2 min_idle=3", "min_idle",
         "min_idle (3) is more than max_slots (2 by default)"},
        {"slot_size=1G max_slots=unlimited min_idle=65", "min_idle",
         "min_idle (65) is more than reserve (64 by default)"},
        {"slot_size=1G max_slots=2048", "max_slots",
         "max_slots: 2048 slots of 1G need 2T of address space; a pool may have 1T"},
        {"slot_size=1G slots=1 reserve=1536", "reserve",
         "reserve: 1536 slots of 1G need 1.5T (1649267441664 bytes) of address space; "
         "a pool may have 1T"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pool_settings before = unfinished(cases[i][0]);
        struct pool_settings settings = before;
        enum pool_key blame;
        struct cause cause;
        assert_false(pool_settings_finish(&settings, &blame, &cause));
        assert_string_equal(pool_key_name(blame), cases[i][1]);
        assert_string_equal(cause.text, cases[i][2]);
        assert_memory_equal(&settings, &before, sizeof before);
    }
}

static void only_keys_that_shape_the_mapping_are_fixed(void **state)
{
    const char *fixed = "";

    (void)state;
    for (enum pool_key key = 0; key < POOL_KEY_COUNT; key++)
        if (pool_key_is_fixed(key))
            fixed = text_of("%s %s", fixed, pool_key_name(key));
    assert_string_equal(fixed, " slot_size reserve align mode audit huge_pages");
}

static void unknown_keys_get_a_suggestion_where_one_is_near(void **state)
{
    static const char *const cases[][2] = {
        {"slotsize", "slot_size"}, {"Max-Slots", "max_slots"},  {"solts", "slots"},
        {"size", "slot_size"},     {"timeout", "idle_timeout"},
    };
    struct cause cause;

    (void)state;
    assert_int_equal(config_key_find(&pool_key_table, "Slot_SIZE"), POOL_KEY_SLOT_SIZE);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(config_key_find(&pool_key_table, cases[i][0]), -1);
        config_key_refuse_unknown(&pool_key_table, cases[i][0], "pool", "p", &cause);
        assert_string_equal(cause.text,
                            text_of("unknown key \"%s\" in [pool p]; did you mean \"%s\"?",
                                    cases[i][0], cases[i][1]));
    }
    config_key_refuse_unknown(&pool_key_table, "no_such_key", "pool", "a\nb", &cause);
    assert_string_equal(cause.text, "unknown key \"no_such_key\" in [pool a\\x0ab]");
}

static void names_are_checked(void **state)
{
    const char *good[] = {"a", "_Cam-0.raw", text_of("%063d", 0)};
    const char *bad[] = {"", "-a", ".a", "a/b", "caf\u00e9", text_of("%064d", 0)};
    struct cause cause;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(name_check(good[i], &cause));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(name_check(bad[i], &cause));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(values_are_read_and_written_back),
        TEST(bad_values_are_refused_with_the_fix),
        TEST(every_key_has_its_own_field),
        TEST(defaults_follow_from_the_other_keys),
        TEST(finishing_again_derives_anew),
        TEST(keys_are_checked_against_each_other),
        TEST(only_keys_that_shape_the_mapping_are_fixed),
        TEST(unknown_keys_get_a_suggestion_where_one_is_near),
        TEST(names_are_checked),
    };

    return RUN_TESTS(tests, argc, argv);
}
