/* A strict pool's stacks, symbolised from the program's file as it is when the report is read. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/await.h"
#include "tests/support/ctl_tool.h"

struct fixture {
    struct daemon *daemon;
    const char *program; /* a copy of the fixture, which has released a slot twice */
    json_t *lines;
};

static void shell(const char *script, const char *first, const char *second)
{
    assert_status(program_run(WORDS("sh", "-ec", script, "sh", first, second), NULL), 0);
}

static struct fixture set_up(void)
{
    struct fixture fixture = {
        .daemon = daemon_start("[pool frames]\nslot_size = 100\nslots = 2\naudit = strict\n")};
    fixture.program = text_of("%s/subject", fixture.daemon->folder);
    shell("cp \"$1\" \"$2\"", build_path("tests/programs/ctl_subject"), fixture.program);
    struct program *subject = program_run(WORDS(fixture.program, "double_release"),
                                          WORDS(text_of("POOLD_SOCKET=%s", fixture.daemon->socket),
                                                text_of("LD_LIBRARY_PATH=%s", build_path("."))));
    fixture.lines = value_parse(ctl_output(subject));
    AWAIT(report_count(fixture.daemon, "double_release") == 1);
    return fixture;
}

static json_t *own_frames(const struct fixture *fixture)
{
    json_t *event = value_only(ctl_json_lines(CTL_TEXT(fixture->daemon, "audit", "--json")));
    return value_select(value_array(event, "acquired.stack"), "module", fixture->program);
}

static void assert_resolved(const struct fixture *fixture)
{
    json_t *frames = own_frames(fixture);
    assert_text_at(frames, "0.function", "take_inlined");
    assert_bool_at(frames, "0.inlined", true);
    assert_contains(value_text(frames, "0.file"), "ctl_subject.c");
    assert_int_at(frames, "0.line", value_int(fixture->lines, "acquire"));
    assert_text_at(frames, "1.function", "take");
    assert_int_at(frames, "1.line", value_int(fixture->lines, "call"));
    assert_absent(frames, "1.inlined");
    assert_text_at(frames, "2.function", "main");
}

static void assert_unresolved(const struct fixture *fixture, const char *reason)
{
    json_t *frames = own_frames(fixture);
    assert_text_at(frames, "0.unresolved", reason);
    assert_absent(frames, "0.line");
    assert_absent(frames, "0.function");
    assert_contains(
        CTL_TEXT(fixture->daemon, "audit"),
        text_of("%s+0x%x (%s)", fixture->program, (unsigned)value_int(frames, "0.offset"), reason));
}

static void frames_have_lines_and_inlined_calls(void **state)
{
    (void)state;
    struct fixture fixture = set_up();
    assert_resolved(&fixture);
    assert_contains(CTL_TEXT(fixture.daemon, "audit"),
                    text_of("ctl_subject.c:%d in take_inlined (inlined)\n",
                            (int)value_int(fixture.lines, "acquire")));
    daemon_stop(fixture.daemon);
}

static void separate_debug_information_is_found(void **state)
{
    (void)state;
    struct fixture fixture = set_up();
    const char *debug = text_of("%s.debug", fixture.program);
    shell("objcopy --only-keep-debug \"$1\" \"$2\"; objcopy -S --add-gnu-debuglink=\"$2\" \"$1\"",
          fixture.program, debug);
    assert_resolved(&fixture);
    require(unlink(debug) == 0);
    assert_unresolved(&fixture, "no debug information");
    daemon_stop(fixture.daemon);
}

static void another_file_gives_no_line(void **state)
{
    (void)state;
    struct fixture fixture = set_up();
    shell("cp \"$1\" \"$2\"", build_path("poolctl"), fixture.program);
    assert_unresolved(&fixture, "build id differs");
    require(unlink(fixture.program) == 0);
    assert_unresolved(&fixture, "file not readable");
    require(mkfifo(fixture.program, 0600) == 0);
    assert_unresolved(&fixture, "file not readable");
    daemon_stop(fixture.daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(frames_have_lines_and_inlined_calls),
        TEST(separate_debug_information_is_found),
        TEST(another_file_gives_no_line),
    };
    return RUN_TESTS(tests, argc, argv);
}
