/* The config file's syntax and sections: what is read, and the exact words of each refusal. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uchar.h>

#include "daemon/config/load.h"
#include "proto/channel/channel.h"
#include "tests/support/testing.h"

#define POOL "[pool a]\nslot_size = 64\nslots = 1\n"

static void destroy(void *config)
{
    config_free(config);
}

static const struct config *accepted_bytes(const char *text, size_t size)
{
    struct config_error error;
    struct config *config = config_parse("f", text, size, &error);

    if (!config)
        FAIL("%s", error.text);
    return testing_defer(destroy, config);
}

static const struct config *accepted(const char *text)
{
    return accepted_bytes(text, strlen(text));
}

static const char *refused_bytes(const char *text, size_t size)
{
    struct config_error error;

    if (config_parse("f", text, size, &error))
        FAIL("accepted: %.200s", text);
    return text_of("%s", error.text);
}

static const char *refused(const char *text)
{
    return refused_bytes(text, strlen(text));
}

static void assert_frames(const struct config *config)
{
    assert_int_equal(config->pool_count, 1);
    assert_string_equal(config->pools[0].name, "Frames");
    assert_int_equal(config->pools[0].settings.slot_size, 4 << 20);
    assert_int_equal(config->pools[0].settings.slots, 16);
}

/* `count` sections, called n0, n1 and so on. */
static const char *many(const char *word, int count, const char *body)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);

    require(stream);
    for (int i = 0; i < count; i++)
        fprintf(stream, "[%s n%d]\n%s", word, i, body);
    require(fclose(stream) == 0);
    return testing_defer(free, text);
}

static void every_section_is_read(void **state)
{
    const struct config *config =
        accepted("[channel video]\ndepth = 8\nmode = Broadcast\nwhen_full = drop_oldest\n"
                 "[channel a]\n" POOL
                 "[daemon]\nmemory_budget = 1.5G\nmax_clients = 100\nsocket_mode = 660\n"
                 "audit_log = \"/var/log/take #2; b.jsonl\" # kept\n");

    (void)state;
    assert_string_equal(config->path, "f");
    assert_int_equal(config->memory_budget, 1536 << 20);
    assert_int_equal(config->max_clients, 100);
    assert_int_equal(config->socket_mode, 0660);
    assert_string_equal(config->audit_log, "/var/log/take #2; b.jsonl");
    assert_int_equal(config->pools[0].line, 6);
    assert_int_equal(config->channel_count, 2);
    assert_string_equal(config->channels[0].name, "video");
    assert_true(config->channels[0].settings.depth == 8 && config->channels[0].settings.mode);
    assert_true(config->channels[1].settings.depth == 16 && !config->channels[1].settings.mode);
    assert_int_equal(config->channels[0].settings.when_full, WHEN_FULL_DROP_OLDEST);
    assert_int_equal(config->channels[1].settings.when_full, WHEN_FULL_WAIT);
}

static void a_channel_has_a_history_a_cap_and_a_type(void **state)
{
    const struct config *config =
        accepted("[channel /robot1/map]\nhistory = 3\nmax_held = 4\nmode = broadcast\n"
                 "type = nav_msgs/Grid<u8, 2>\n[channel plan]\nmode = service\n");
    const struct channel_settings *map = &config->channels[0].settings;
    const struct channel_settings *plan = &config->channels[1].settings;

    (void)state;
    assert_string_equal(config->channels[0].name, "/robot1/map");
    assert_string_equal(map->type, "nav_msgs/Grid<u8, 2>");
    assert_true(map->history == 3 && map->max_held == 4 && plan->mode == MODE_SERVICE);
    assert_true(!plan->history && plan->max_held == SETTING_UNLIMITED && !*plan->type);
    assert_int_equal(
        strlen(accepted(text_of("[channel c]\ntype = %0127d", 0))->channels->settings.type), 127);
    assert_contains(refused(text_of("[channel c]\ntype = %0128d", 0)), "longer than 127");
}

static void an_empty_file_has_the_defaults_and_no_pools(void **state)
{
    const struct config *config = accepted("");

    (void)state;
    assert_int_equal(config->pool_count, 0);
    assert_int_equal(config->memory_budget, SETTING_UNLIMITED);
    assert_int_equal(config->max_clients, 8192);
    assert_int_equal(config->socket_mode, 0600);
    assert_null(config->audit_log);
}

static void files_as_people_save_them_mean_the_same(void **state)
{
    const char *files[] = {
        "[pool Frames]\nslot_size=4M\nslots=16",
        "[pool Frames]\r\nslot_size = 4M\r\nslots = 16\r\n",
        "[pool Frames]\rslot_size = 4M\rslots = 16\r",
        "\xef\xbb\xbf[pool Frames]\nslot_size = 4M\nslots = 16\n",
        "  [ pool\tFrames ]  \n\tslot_size\t=\t4M\t\n\n        slots = 16\n",
        "; a\n[pool Frames] # [b]\nslot_size = 4M ; it's = c\nslots = 16# d\n#slots = 1",
        "[POOL Frames]\nSlot_Size = 4 mib\nSLOTS = 16\n",
        "[pool \"Frames\"]\nslot_size = \"4 MiB\" # a\nslots = '16'\n",
        "[pool Frames]\nslot_size = \u201c4M\u201d\nslots = \u201816\u2019\n",
        "[pool\u00a0Frames]\n\u00a0slot_size\u00a0=\u00a04\u202fM\nslots = 16\u200b\n",
        "\ufeff[pool Frames]\nslot_size = 4M\n\ufeffslots = 16\n",
        "# Latin-1: gr\xf6\xdf\n[pool Frames]\nslot_size = 4\xa0M\nslots = 16\n",
        text_of("[pool Frames]\nslot_size = 4M\n#%9000s\nslots = 16\n", "slots = 1"),
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_frames(accepted(files[i]));
}

static void utf16_is_read_if_it_has_a_byte_order_mark(void **state)
{
    static const char16_t units[] = u"\ufeff[pool Frames]\r\nslot_size = 4M\r\nslots = 16\r\n"
                                    u"[daemon]\r\naudit_log = /\u00e9\u20ac\U0001f3b1";
    char bytes[sizeof units - 2];

    (void)state;
    for (size_t big_endian = 0; big_endian < 2; big_endian++) {
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)(units[i / 2] >> (i % 2 == big_endian ? 0 : 8));
        const struct config *config = accepted_bytes(bytes, sizeof bytes);
        assert_frames(config);
        assert_string_equal(config->audit_log, "/\u00e9\u20ac\U0001f3b1");
        assert_string_equal(
            refused_bytes(bytes + 2, sizeof bytes - 2),
            "f:1: found a NUL byte, as in UTF-16 or a binary file; save the file as UTF-8 text");
    }
}

/* Returns how many bytes it wrote: a byte order mark, and then the units up to a 0. */
static size_t write_utf16(char *out, const char16_t *units, bool big_endian)
{
    size_t size = 0;
    for (char16_t unit = 0xfeff; unit; unit = *units++) {
        out[size++] = (char)(big_endian ? unit >> 8 : unit);
        out[size++] = (char)(big_endian ? unit : unit >> 8);
    }
    return size;
}

static void broken_utf16_does_no_harm_in_a_comment(void **state)
{
    (void)state;
    char bytes[256] = "";
    for (size_t big_endian = 0; big_endian < 2; big_endian++) {
        size_t size = write_utf16(
            bytes, u"#\xd83c\n[pool Frames] #\xdfb1\n\ufeffslot_size = 4M\nslots = 16 #\xd83c",
            big_endian);
        assert_frames(accepted_bytes(bytes, size));
        assert_frames(accepted_bytes(bytes, size + 1));
        assert_int_equal(accepted_bytes(bytes, 2)->pool_count, 0);

        size = write_utf16(bytes, u"[channel c]\ndepth = 1\xd83c", big_endian);
        assert_contains(refused_bytes(bytes, size + 1), "f:2: depth: \"1\ufffd\ufffd\" is not");
    }
}

static void bad_lines_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"\r\n\r\n\r[pool a", "f:4: the closing ] is missing in \"[pool a\""},
        {"[pool a] slots = 1", "f:1: unexpected \"slots = 1\" after the section's ]"},
        {POOL "lock", "f:4: expected \"key = value\" or \"[section]\", not \"lock\""},
        {POOL "= 1", "f:4: expected \"key = value\" or \"[section]\", not \"= 1\""},
        {POOL "ttl: 1s",
         "f:4: expected \"key = value\" or \"[section]\", not \"ttl: 1s\"; write = in place of :"},
        {POOL "// ttl = 1s", "f:4: comments start with # or ;, not with //"},
        {POOL "ttl = # later", "f:4: ttl has no value"},
        {POOL "ttl = \" \"", "f:4: ttl has no value"},
        {POOL "ttl = \"1s", "f:4: the closing quote is missing after \"1s\""},
        {POOL "ttl = \"1\" s", "f:4: unexpected \"s\" after the closing quote"},
        {"[daemon]\naudit_log = a#b", "f:2: audit_log: the # after \"a\" is ambiguous; put a space "
                                      "before a comment, or quote the whole value"},
        {"[daemon]\naudit_log = ~/a",
         "f:2: audit_log: \"~/a\" is not expanded; write the full path"},
        {"[daemon]\naudit_log = a\tb", "f:2: audit_log: \"a\\x09b\" has a control character"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(refused(cases[i][0]), cases[i][1]);
}

static void bad_sections_and_keys_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"slots = 1", "f:1: \"slots\" comes before any section; it belongs in [pool NAME]"},
        {"[deamon]", "f:1: unknown section \"deamon\"; did you mean \"daemon\"?"},
        {"[frames]", "f:1: unknown section \"frames\"; use [daemon], [pool NAME], "
                     "[template NAME] or [channel NAME]"},
        {"[daemon x]", "f:1: [daemon] takes no name"},
        {"[pool]", "f:1: [pool] needs a name, as in [pool NAME]"},
        {"[pool a b]", "f:1: the name \"a b\" may have only A-Z, a-z, 0-9, _, . and -"},
        {"[pool frames]\nslotsize = 4M",
         "f:2: unknown key \"slotsize\" in [pool frames]; did you mean \"slot_size\"?"},
        {POOL "max_clients = 1",
         "f:4: unknown key \"max_clients\" in [pool a]; it belongs in [daemon]"},
        {"[daemon]\nbudget = 1G",
         "f:2: unknown key \"budget\" in [daemon]; did you mean \"memory_budget\"?"},
        {POOL "SLOTS = 1", "f:4: slots is repeated in [pool a]; the first is on line 3"},
        {POOL "[Pool a]", "f:4: [pool a] is repeated; the first is on line 1"},
        {"[daemon]\n[daemon]", "f:2: [daemon] is repeated; the first is on line 1"},
        {"[channel c]\n[channel c]", "f:2: [channel c] is repeated; the first is on line 1"},
        {"[pool b]\n\n" POOL,
         "f:1: in [pool b], slot_size is missing; add one, such as slot_size = 4K"},
        {POOL "[pool A]\n\n",
         "f:4: in [pool A], slot_size is missing; add one, such as slot_size = 4K"},
        {POOL "min_idle = 2\nlock = no",
         "f:4: in [pool a], min_idle (2) is more than max_slots (1 by default)"},
        {"[daemon]\nsocket_mode = 0680",
         "f:2: socket_mode: \"0680\" is not an octal mode such as 0660"},
        {"[daemon]\nsocket_mode = 4755",
         "f:2: socket_mode: \"4755\" is out of range; use 0000 to 0777"},
        {"[daemon]\nmax_clients = 0", "f:2: max_clients: \"0\" is out of range; use 1 to 16384"},
        {"[channel c]\ndepth = 0", "f:2: depth: \"0\" is out of range; use 1 to 16384"},
        {"[channel c]\ndepth = 16385", "f:2: depth: \"16385\" is out of range; use 1 to 16384"},
        {"[channel c]\nhistory = 1", "f:2: history is for subscribers, and needs mode = broadcast"},
        {"[channel c]\nmode = service\nmax_held = 1",
         "f:3: max_held is for subscribers, and needs mode = broadcast"},
        {"[channel c]\nhistory = 16385", "f:2: history: \"16385\" is out of range; use 0 to 16384"},
        {"[channel c]\nmax_held = 0",
         "f:2: max_held: \"0\" is out of range; use 1 to 65536, or unlimited"},
        {"[channel c]\ntype = \u00e9", "f:2: the type \"\u00e9\" may have only printable ASCII"},
        {"[pool a/b]", "f:1: the name \"a/b\" may have only A-Z, a-z, 0-9, _, . and -"},
        {"[channel c]\nwhen_full = drop", "f:2: when_full: \"drop\" is not wait, fail or "
                                          "drop_oldest; did you mean \"drop_oldest\"?"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(refused(cases[i][0]), cases[i][1]);
}

static void quoted_content_cannot_alter_a_terminal(void **state)
{
    (void)state;
    assert_string_equal(
        refused(POOL "lock = \x1b[2J\u202e\xc2\x9b\xff\"\u00e9"),
        "f:4: lock: \"\\x1b[2J\\u202e\\u009b\\xff\\\"\u00e9\" is neither yes nor no");
    assert_string_equal(refused(text_of(POOL "ttl = %05000d", 0)),
                        text_of("f:4: ttl: \"%074d...\" is too long", 0));
}

static void pools_must_start_within_the_budget(void **state)
{
    const char *pools = POOL "[pool b]\nslot_size = 1M\nslots = 2\nmax_slots = 100\n";

    (void)state;
    assert_int_equal(accepted(text_of("%s[daemon]\nmemory_budget = 2097216", pools))->pool_count,
                     2);
    assert_string_equal(refused(text_of("[daemon]\nmemory_budget = 2M\n%s", pools)),
                        "f:2: memory_budget is 2M, but the pools need 2.0M (2097216 bytes) at "
                        "start; the largest is [pool b] on line 6, with 2M");
}

static void limits_are_exact(void **state)
{
    const char *small = "slot_size = 1M\nslots = 1\n";
    const char *vast = "slot_size = 1G\nmax_slots = 1024\n";
    const char *blanks = text_of("%*s", (int)CONFIG_FILE_MAX + 1, "");

    (void)state;
    const struct config *config = accepted(many("pool", LIMIT_POOLS, small));
    assert_int_equal(config->pool_count, LIMIT_POOLS);
    assert_string_equal(config->pools[LIMIT_POOLS - 1].name, "n2047");
    assert_string_equal(refused(many("pool", LIMIT_POOLS + 1, small)),
                        "f:6145: too many pools; the limit is 2048");
    assert_string_equal(refused(many("template", LIMIT_TEMPLATES + 1, "pool = a\n")),
                        "f:2047: too many templates; the limit is 1023");
    assert_string_equal(refused(many("channel", LIMIT_CHANNELS + 1, "")),
                        "f:1025: too many channels; the limit is 1024");
    assert_int_equal(accepted(many("pool", 16, vast))->pool_count, 16);
    assert_string_equal(refused(many("pool", 17, vast)),
                        "f:49: with [pool n16], the pools reserve 17T of address space; "
                        "the limit is 16T, so give some a smaller reserve");
    assert_int_equal(accepted(blanks + 1)->pool_count, 0);
    assert_string_equal(refused(blanks), "f: too large; a config file may have 4M");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(every_section_is_read),
        TEST(a_channel_has_a_history_a_cap_and_a_type),
        TEST(an_empty_file_has_the_defaults_and_no_pools),
        TEST(files_as_people_save_them_mean_the_same),
        TEST(utf16_is_read_if_it_has_a_byte_order_mark),
        TEST(broken_utf16_does_no_harm_in_a_comment),
        TEST(bad_lines_are_refused),
        TEST(bad_sections_and_keys_are_refused),
        TEST(quoted_content_cannot_alter_a_terminal),
        TEST(pools_must_start_within_the_budget),
        TEST(limits_are_exact),
    };

    return RUN_TESTS(tests, argc, argv);
}
