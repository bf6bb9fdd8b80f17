/* Configs on disk: templates and their files, the default file, and the built-in pools. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/machine.h"
#include "daemon/config/defaults.h"
#include "daemon/config/load.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define POOL "[pool small]\nslot_size = 4\nslots = 1\n"
#define TEMPLATE POOL "[template t]\npool = small\n"

static void destroy(void *config)
{
    config_free(config);
}

static const struct config *kept(struct config *config, const struct config_error *error)
{
    if (!config)
        FAIL("%s", error->text);
    return testing_defer(destroy, config);
}

static const struct config *loaded(const char *path)
{
    struct config_error error;

    return kept(config_load(path, &error), &error);
}

static const char *refused(const char *path)
{
    struct config_error error;

    if (config_load(path, &error))
        FAIL("accepted %s", path);
    return text_of("%s", error.text);
}

static void templates_have_bytes_and_parts(void **state)
{
    const char *folder = scratch_folder();
    const char *parts[] = {"flash", "spark", "spark", "spark", "flash", "spark", "spark"};

    (void)state;
    scratch_write(folder, "spark 1.bin", "a\r\nb");
    const struct config *config = loaded(
        scratch_write(folder, "f",
                      "[template boom]\npool = small\nparts = flash, spark*3 flash,spark * 2, # a\n"
                      "[template spark]\nfile = spark 1.bin\n[template flash]\npool = small\n" POOL
                      "[daemon]\naudit_log = logs/audit\n"));
    assert_int_equal(config->template_count, 3);
    const struct template_config *boom = config_find_template(config, "boom");
    assert_string_equal(boom->pool, "small");
    assert_null(boom->bytes);
    assert_int_equal(boom->part_count, COUNT_OF(parts));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_string_equal(boom->parts[i], parts[i]);
    const struct template_config *spark = config_find_template(config, "spark");
    assert_string_equal(spark->pool, "");
    assert_int_equal(spark->size, 4);
    assert_memory_equal(spark->bytes, "a\r\nb", 4);
    assert_string_equal(config->audit_log, text_of("%s/logs/audit", folder));
}

static void bad_templates_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"[template t]\n" POOL, "1: [template t] needs a file, a pool or both"},
        {TEMPLATE "[template t]", "6: [template t] is repeated; the first is on line 4"},
        {"[template t]\npool = Small\n" POOL,
         "2: pool: there is no [pool Small]; did you mean \"small\"?"},
        {"[template t]\npool = -a", "2: pool: the name \"-a\" may not start with - or ."},
        {TEMPLATE "file = five",
         "6: [template t] has 5 bytes, but a slot of [pool small] has 4 bytes"},
        {POOL "[pool big]\nslot_size = 5\nslots = 1\nsize_class = no\n[template t]\nfile = five",
         "9: [template t] has 5 bytes, and no size class has slots that large; "
         "add such a pool, or name one with pool = NAME"},
        {TEMPLATE "parts = sprak\n[template spark]\npool = small",
         "6: parts: there is no [template sprak]; did you mean \"spark\"?"},
        {TEMPLATE "parts = t", "6: parts: [template t] cannot be its own part"},
        {TEMPLATE "parts = u\n[template u]\npool = small\nparts = t",
         "6: parts: [template u] has parts itself, on line 9; parts do not nest"},
        {TEMPLATE "parts = ,", "6: parts has no value"},
        {TEMPLATE "parts = u*0", "6: parts: the * after \"u\" needs a count from 1, as in u*3"},
        {TEMPLATE "parts = u*64 u", "6: parts: too many; the limit is 64"},
        {TEMPLATE "parts = u*18446744073709551617", "6: parts: too many; the limit is 64"},
        {TEMPLATE "parts = u; v", "6: parts: the ; after \"u\" is ambiguous; put a space before a "
                                  "comment, or quote the whole value"},
    };
    const char *folder = scratch_folder();

    (void)state;
    scratch_write(folder, "five", "12345");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *path = scratch_write(folder, "f", cases[i][0]);
        assert_string_equal(refused(path), text_of("%s:%s", path, cases[i][1]));
    }
}

static void unusable_template_files_are_refused(void **state)
{
    static const char *const cases[][3] = {
        {"absent", "cannot read ", ": No such file or directory"},
        {".", "cannot read ", ": Is a directory"},
        {"fifo", "cannot read ", ": Not a regular file"},
        {"empty", "", " is empty"},
        {"vast", "", " is too large; all templates together may have 64M"},
    };
    const char *folder = scratch_folder();

    (void)state;
    scratch_write(folder, "one", "1");
    scratch_write(folder, "empty", "");
    require(mkfifo(text_of("%s/fifo", folder), 0600) == 0);
    require(truncate(scratch_write(folder, "vast", ""), LIMIT_TEMPLATE_BYTES) == 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *path = scratch_write(
            folder, "f", text_of(TEMPLATE "file = one\n[template u]\nfile = %s", cases[i][0]));
        assert_string_equal(refused(path), text_of("%s:8: file: %s\"%s/%s\"%s", path, cases[i][1],
                                                   folder, cases[i][0], cases[i][2]));
    }
}

static void unreadable_configs_are_refused(void **state)
{
    const char *folder = scratch_folder();

    (void)state;
    assert_string_equal(refused(text_of("%s/a\nb", folder)),
                        text_of("%s/a\\x0ab: cannot read it: No such file or directory", folder));
    assert_string_equal(refused(folder), text_of("%s: cannot read it: Is a directory", folder));
    assert_string_equal(refused("/dev/zero"), "/dev/zero: too large; a config file may have 4M");
}

static void the_default_path_depends_on_the_user(void **state)
{
    char path[PATH_MAX];

    (void)state;
    require(setenv("HOME", "/home/u", 1) == 0 && setenv("XDG_CONFIG_HOME", "/xdg", 1) == 0);
    assert_true(config_default_path(0, path, sizeof path));
    assert_string_equal(path, "/etc/poold/poold.conf");
    assert_true(config_default_path(1000, path, sizeof path));
    assert_string_equal(path, "/xdg/poold/poold.conf");
    assert_false(config_default_path(1000, path, 8));
    require(setenv("XDG_CONFIG_HOME", "", 1) == 0);
    assert_true(config_default_path(1000, path, sizeof path));
    assert_string_equal(path, "/home/u/.config/poold/poold.conf");
    require(unsetenv("HOME") == 0);
    assert_false(config_default_path(1000, path, sizeof path));
}

static void a_users_file_replaces_the_builtin_pools(void **state)
{
    const char *folder = scratch_folder();
    struct config_error error;

    (void)state;
    require(setenv("XDG_CONFIG_HOME", folder, 1) == 0);
    assert_null(kept(config_load_for_user(1000, &error), &error)->path);
    require(mkdir(text_of("%s/poold", folder), 0700) == 0);
    const char *path = scratch_write(folder, "poold/poold.conf", POOL);
    const struct config *config = kept(config_load_for_user(1000, &error), &error);
    assert_string_equal(config->path, path);
    assert_int_equal(config->pool_count, 1);
    scratch_write(folder, "poold/poold.conf", "[daemon x]");
    assert_null(config_load_for_user(1000, &error));
    assert_string_equal(error.text, text_of("%s:1: [daemon] takes no name", path));
}

static void the_builtin_pools_are_small_and_grow(void **state)
{
    const char *names[] = {"size-64", "size-1k", "size-4k", "size-64k", "size-1m", "size-16m"};
    const uint64_t sizes[] = {64, 1 << 10, 4 << 10, 64 << 10, 1 << 20, 16 << 20};
    struct config_error error;
    const struct config *config = kept(config_builtin(&error), &error);
    uint64_t committed = 0;
    uint64_t reserved = 0;

    (void)state;
    assert_null(config->path);
    assert_int_equal(config->memory_budget >> 20, machine_memory_limit() / 2 >> 20);
    assert_true(config->auto_size_classes);
    assert_int_equal(config->pool_count, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct pool_settings *settings = &config->pools[i].settings;
        assert_string_equal(config->pools[i].name, names[i]);
        assert_int_equal(settings->slot_size, sizes[i]);
        assert_int_equal(settings->max_slots, SETTING_UNLIMITED);
        assert_int_equal(settings->idle_timeout_ms, 60000);
        committed += settings->slots * settings->slot_size;
        reserved += settings->reserve * settings->slot_size;
    }
    assert_in_range(committed, 1 << 20, 3 << 20);
    assert_true(reserved < UINT64_C(5) << 30);
}

static void the_shipped_file_equals_the_builtin_pools(void **state)
{
    struct config_error error;
    const struct config *builtin = kept(config_builtin(&error), &error);
    const struct config *shipped = loaded("systemd/poold.conf");

    (void)state;
    assert_int_equal(shipped->memory_budget, builtin->memory_budget);
    assert_int_equal(shipped->auto_size_classes, builtin->auto_size_classes);
    assert_int_equal(shipped->pool_count, builtin->pool_count);
    for (size_t i = 0; i < builtin->pool_count; i++) {
        assert_string_equal(shipped->pools[i].name, builtin->pools[i].name);
        assert_memory_equal(&shipped->pools[i].settings, &builtin->pools[i].settings,
                            sizeof(struct pool_settings));
    }
}

static void the_manual_lists_every_pool_key(void **state)
{
    const char *manual = scratch_read("docs/reference/config.md");

    (void)state;
    for (enum pool_key key = 0; key < POOL_KEY_COUNT; key++)
        assert_contains(manual, text_of("\n| `%s` |", pool_key_name(key)));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(templates_have_bytes_and_parts),       TEST(bad_templates_are_refused),
        TEST(unusable_template_files_are_refused),  TEST(unreadable_configs_are_refused),
        TEST(the_default_path_depends_on_the_user), TEST(a_users_file_replaces_the_builtin_pools),
        TEST(the_builtin_pools_are_small_and_grow), TEST(the_shipped_file_equals_the_builtin_pools),
        TEST(the_manual_lists_every_pool_key),
    };

    return RUN_TESTS(tests, argc, argv);
}
