/* Tests the text handling that the daemon, the library and poolctl share. */
#include <errno.h>
#include <iconv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/suggest.h"
#include "proto/base/text.h"
#include "tests/support/testing.h"

static const char *escaped(const char *text, enum text_style style)
{
    char out[128];
    assert_string_equal(text_escape(out, sizeof out, text, style), "");
    return text_of("%s", out);
}

static void each_style_has_its_own_spelling(void **state)
{
    (void)state;
    const char *text = "a\"\n\x7f\u200e\u00a0\u00e9\U0001f3b1";
    assert_string_equal(escaped(text, TEXT_CLEAN),
                        "a\"\\x0a\\x7f\\xe2\\x80\\x8e\u00a0\u00e9\U0001f3b1");
    assert_string_equal(escaped(text, TEXT_VISIBLE),
                        "a\"\\x0a\\x7f\\xe2\\x80\\x8e\\xc2\\xa0\u00e9\U0001f3b1");
    assert_string_equal(escaped(text, TEXT_QUOTED),
                        "a\\\"\\x0a\\x7f\\u200e\\u00a0\u00e9\U0001f3b1");
    assert_string_equal(escaped(text, TEXT_JSON), "a\"\n\\u007f\\u200e\\u00a0\u00e9\U0001f3b1");
}

static void only_unsafe_characters_change_on_the_wire(void **state)
{
    (void)state;
    const char *unsafe[] = {"\xc2\x80",     "\xc2\x9f",     "\xd8\x9c",
                            "\xe2\x80\x8e", "\xe2\x80\x8f", "\xe2\x80\xa8",
                            "\xe2\x80\xae", "\xe2\x81\xa6", "\xe2\x81\xa9"};
    const char *invisible[] = {"\u00a0", "\u00ad", "\u2000", "\u200b", "\u200c", "\u200d",
                               "\u202f", "\u205f", "\u2065", "\u206f", "\u3000", "\ufeff"};
    const char *plain[] = {"\u00a1", "\u061b", "\u2010", "\u2027",    "\u2030",
                           "\u205e", "\u2070", "\ufffd", "\U0010ffff"};
    for (size_t i = 0; i < COUNT_OF(unsafe); i++)
        assert_int_equal(strlen(escaped(unsafe[i], TEXT_CLEAN)), 4 * strlen(unsafe[i]));
    for (size_t i = 0; i < COUNT_OF(invisible); i++) {
        assert_string_equal(escaped(invisible[i], TEXT_CLEAN), invisible[i]);
        assert_int_equal(strlen(escaped(invisible[i], TEXT_VISIBLE)), 4 * strlen(invisible[i]));
    }
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        assert_string_equal(escaped(plain[i], TEXT_VISIBLE), plain[i]);
}

static void invalid_utf8_is_escaped_byte_by_byte(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\x80\u00e9\xff", "\\x80\u00e9\\xff"},
        {"\xe2\x82z\xe2\x82", "\\xe2\\x82z\\xe2\\x82"},
        {"\xc0\xaf", "\\xc0\\xaf"},                            /* too long a form of "/" */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},                   /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},          /* beyond U+10FFFF */
        {"\xf8\x88\x80\x80\x80", "\\xf8\\x88\\x80\\x80\\x80"}, /* five bytes */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(escaped(cases[i][0], TEXT_CLEAN), cases[i][1]);
}

static void text_is_cut_between_characters(void **state)
{
    (void)state;
    static const char *const by_size[] = {"",        "a",       "a",       "a\u00e9",
                                          "a\u00e9", "a\u00e9", "a\u00e9", "a\u00e9\\x01"};
    char out[COUNT_OF(by_size)];
    for (size_t i = 0; i < COUNT_OF(by_size); i++)
        assert_string_equal(text_clean(out, i + 1, "a\u00e9\x01z"), by_size[i]);
}

static void cleaning_leaves_the_locale_and_errno_alone(void **state)
{
    (void)state;
    char out[16];
    errno = EDOM;
    text_clean(out, sizeof out, "\u00e9\xff");
    assert_int_equal(errno, EDOM);
    assert_string_equal(out, "\u00e9\\xff");
    assert_string_equal(setlocale(LC_ALL, NULL), "C");
    assert_true(uselocale((locale_t)0) == LC_GLOBAL_LOCALE);
}

static atomic_bool stopping;
static atomic_bool miscleaned;

static void clean_once(void)
{
    char out[32];
    if (strcmp(text_clean(out, sizeof out, "\u20ac\xd8\x9c\U0001f3b1"),
               "\u20ac\\xd8\\x9c\U0001f3b1") != 0)
        miscleaned = true;
}

static void *clean_until_stopped(void *context)
{
    while (!stopping)
        clean_once();
    return context;
}

/* This stands for a program that has its own uses for iconv. */
static void *open_converters_until_stopped(void *context)
{
    while (!stopping)
        iconv_close(iconv_open("UTF-8", "WCHAR_T"));
    return context;
}

/* child_start() would allocate in the child, where a thread may have left ASan's heap locked. */
static int status_of_cleaning_child(void)
{
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(20);
        clean_once();
        _exit(miscleaned);
    }
    int status;
    require(waitpid(pid, &status, 0) == pid);
    return status;
}

static void threads_and_forked_children_clean_text(void **state)
{
    (void)state;
    void *(*const bodies[])(void *) = {clean_until_stopped, clean_until_stopped,
                                       open_converters_until_stopped};
    pthread_t threads[COUNT_OF(bodies)];
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        require(pthread_create(&threads[i], NULL, bodies[i], NULL) == 0);
    int status = 0;
    for (int i = 0; i < 30 && status == 0; i++)
        status = status_of_cleaning_child();
    stopping = true;
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(status, 0);
    assert_false(miscleaned);
}

static void blanks_of_any_kind_are_trimmed(void **state)
{
    (void)state;
    assert_string_equal(text_trim(text_of("\ufeff\t a \u00e0\u00a0\xa0\u200b")), "a \u00e0");
    assert_string_equal(text_trim(text_of("\u3000 ")), "");
    assert_int_equal(text_word_length("\u00e0b\u202fc", ","), 3);
    assert_int_equal(text_word_length("a,b", ","), 1);
}

static void sizes_are_written_in_each_style(void **state)
{
    (void)state;
    static const struct {
        uint64_t bytes;
        const char *by_style[3];
    } cases[] = {
        {0, {"0 B", "0 B", "0 bytes"}},
        {1, {"1 B", "1 B", "1 byte"}},
        {1023, {"1023 B", "1023 B", "1023 bytes"}},
        {1280, {"1.2 KiB (1280 bytes)", "1.2 KiB", "1.2K (1280 bytes)"}},
        {1792, {"1.7 KiB (1792 bytes)", "1.8 KiB", "1.7K (1792 bytes)"}},
        {3110400, {"2.9 MiB (3110400 bytes)", "3.0 MiB", "2.9M (3110400 bytes)"}},
        {UINT64_C(1) << 50, {"1 PiB", "1 PiB", "1024T"}},
        {UINT64_MAX,
         {"15.9 EiB (18446744073709551615 bytes)", "16.0 EiB",
          "16777215.9T (18446744073709551615 bytes)"}},
    };
    char out[64];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (enum size_style style = SIZE_EXACT_IEC; style <= SIZE_EXACT; style++)
            assert_string_equal(text_size(out, sizeof out, cases[i].bytes, style),
                                cases[i].by_style[style]);
        assert_string_equal(text_bytes(out, cases[i].bytes), cases[i].by_style[SIZE_EXACT_IEC]);
    }
}

static void the_nearest_plausible_word_is_suggested(void **state)
{
    (void)state;
    const char *known[] = {"stats", "slots", "--by", "--follow", "idle_timeout"};
    const char *cases[][2] = {
        {"stast", "stats"},
        {"SLOT", "slots"},
        {"-b", "--by"},
        {"-fol", "--follow"},
        {"timeout", "idle_timeout"},
        {"idel-timeot", "idle_timeout"},
        {"ti", "nothing"},
        {"spits_", "nothing"},
        {"", "nothing"},
        {text_of("%0100d", 0), "nothing"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct suggestion suggestion = {.typed = cases[i][0]};
        for (size_t j = 0; j < COUNT_OF(known); j++)
            suggestion_offer(&suggestion, known[j]);
        assert_string_equal(suggestion.best ? suggestion.best : "nothing", cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        /* This is first, so that its threads are the first to need the converter. */
        TEST(threads_and_forked_children_clean_text),
        TEST(each_style_has_its_own_spelling),
        TEST(only_unsafe_characters_change_on_the_wire),
        TEST(invalid_utf8_is_escaped_byte_by_byte),
        TEST(text_is_cut_between_characters),
        TEST(cleaning_leaves_the_locale_and_errno_alone),
        TEST(blanks_of_any_kind_are_trimmed),
        TEST(sizes_are_written_in_each_style),
        TEST(the_nearest_plausible_word_is_suggested),
    };
    return RUN_TESTS(tests, argc, argv);
}
