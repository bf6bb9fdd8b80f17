/* A strict pool's stacks, symbolised from the program's file as it is when the report is read. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/await.h"
#include "tests/support/ctl_tool.h"

struct scene {
    struct daemon *daemon;
    const char *program; /* a copy of the fixture, which has released a slot twice */
    json_t *lines;
};

static void shell(const char *script, const char *first, const char *second)
{
    assert_status(program_run(WORDS("sh", "-ec", script, "sh", first, second), NULL), 0);
}

static struct scene set_scene(void)
{
    struct scene scene = {
        .daemon = daemon_start("[pool frames]\nslot_size = 100\nslots = 2\naudit = strict\n")};
    scene.program = text_of("%s/subject", scene.daemon->folder);
    shell("cp \"$1\" \"$2\"", build_path("tests/programs/ctl_subject"), scene.program);
    struct program *subject = program_run(WORDS(scene.program, "double_release"),
                                          WORDS(text_of("POOLD_SOCKET=%s", scene.daemon->socket),
                                                text_of("LD_LIBRARY_PATH=%s", build_path("."))));
    scene.lines = value_parse(ctl_output(subject));
    AWAIT(report_count(scene.daemon, "double_release") == 1);
    return scene;
}

static json_t *own_frames(const struct scene *scene)
{
    json_t *event = value_only(ctl_json_lines(CTL_TEXT(scene->daemon, "audit", "--json")));
    return value_select(value_array(event, "acquired.stack"), "module", scene->program);
}

static void assert_resolved(const struct scene *scene)
{
    json_t *frames = own_frames(scene);
    assert_text_at(frames, "0.function", "take_inlined");
    assert_bool_at(frames, "0.inlined", true);
    assert_contains(value_text(frames, "0.file"), "ctl_subject.c");
    assert_int_at(frames, "0.line", value_int(scene->lines, "acquire"));
    assert_text_at(frames, "1.function", "take");
    assert_int_at(frames, "1.line", value_int(scene->lines, "call"));
    assert_absent(frames, "1.inlined");
    assert_text_at(frames, "2.function", "main");
}

static void assert_unresolved(const struct scene *scene, const char *reason)
{
    json_t *frames = own_frames(scene);
    assert_text_at(frames, "0.unresolved", reason);
    assert_absent(frames, "0.line");
    assert_absent(frames, "0.function");
    assert_contains(
        CTL_TEXT(scene->daemon, "audit"),
        text_of("%s+0x%x (%s)", scene->program, (unsigned)value_int(frames, "0.offset"), reason));
}

static void frames_have_lines_and_inlined_calls(void **state)
{
    (void)state;
    struct scene scene = set_scene();
    assert_resolved(&scene);
    assert_contains(CTL_TEXT(scene.daemon, "audit"),
                    text_of("ctl_subject.c:%d in take_inlined (inlined)\n",
                            (int)value_int(scene.lines, "acquire")));
    daemon_stop(scene.daemon);
}

static void separate_debug_information_is_found(void **state)
{
    (void)state;
    struct scene scene = set_scene();
    const char *debug = text_of("%s.debug", scene.program);
    shell("objcopy --only-keep-debug \"$1\" \"$2\"; objcopy -S --add-gnu-debuglink=\"$2\" \"$1\"",
          scene.program, debug);
    assert_resolved(&scene);
    require(unlink(debug) == 0);
    assert_unresolved(&scene, "no debug information");
    daemon_stop(scene.daemon);
}

static void another_file_gives_no_line(void **state)
{
    (void)state;
    struct scene scene = set_scene();
    shell("cp \"$1\" \"$2\"", build_path("poolctl"), scene.program);
    assert_unresolved(&scene, "build id differs");
    require(unlink(scene.program) == 0);
    assert_unresolved(&scene, "file not readable");
    require(mkfifo(scene.program, 0600) == 0);
    assert_unresolved(&scene, "file not readable");
    daemon_stop(scene.daemon);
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
