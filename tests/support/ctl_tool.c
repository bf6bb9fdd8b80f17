#include "tests/support/ctl_tool.h"

#include <string.h>

#include "tests/support/testing.h"

struct program *ctl_start(const struct daemon *daemon, const char *const *arguments)
{
    const char *argv[32] = {build_path("poolctl")};
    for (size_t i = 0; arguments[i]; i++) {
        require(i + 2 < COUNT_OF(argv));
        argv[i + 1] = arguments[i];
    }
    const char *socket = daemon ? daemon->socket : text_of("%s/absent.sock", scratch_folder());
    return program_start(&(struct program_options){
        .argv = argv, .env = WORDS(text_of("POOLD_SOCKET=%s", socket), "TZ=UTC")});
}

char *ctl_output(const struct program *program)
{
    assert_status(program, 0);
    return program->out;
}

char *ctl_refusal(const struct program *program)
{
    assert_status(program, 1);
    assert_string_equal(program->out, "");
    return program->err;
}

struct ctl_holder ctl_hold(const struct daemon *daemon, const char *name, const char *pool,
                           size_t count)
{
    struct ctl_holder holder = {.client = daemon_connect(daemon, name)};
    require(count <= COUNT_OF(holder.slots));
    assert_ok(poold_open(holder.client, pool, &holder.pool));
    for (size_t i = 0; i < count; i++)
        assert_ok(poold_acquire(holder.pool, &holder.slots[i], 0));
    return holder;
}

json_t *ctl_json_lines(const char *text)
{
    json_t *lines = value_of("[]");
    for (const char *end; (end = strchr(text, '\n')); text = end + 1)
        json_array_append(lines, value_parse(text_of("%.*s", (int)(end - text), text)));
    assert_string_equal(text, "");
    return lines;
}

char *ctl_squeeze(const char *text)
{
    char *squeezed = text_of("%s", text);
    char *end = squeezed;
    for (; *text; text++) {
        if (text[0] != ' ' || text[1] != ' ')
            *end++ = *text;
    }
    *end = '\0';
    return squeezed;
}

void assert_printable(const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        bool c1 = byte[0] == 0xc2 && byte[1] < 0xa0;
        if ((*byte < 0x20 && *byte != '\n') || *byte == 0x7f || *byte == 0xff || c1)
            FAIL("raw byte 0x%02x at offset %td", *byte, (const char *)byte - text);
    }
    assert_lacks(text, "\xe2\x80"
                       "\xae");
}
