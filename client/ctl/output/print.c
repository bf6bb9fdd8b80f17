#include "client/ctl/output/print.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "proto/base/utf8.h"

void *allocated(void *allocation)
{
    if (!allocation) {
        fputs("poolctl: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return allocation;
}

void print_init(void)
{
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "");
}

char *escaped_copy(const char *text, enum text_style style)
{
    size_t size = style == TEXT_JSON ? 6 * strlen(text) + 1 : TEXT_CLEAN_SIZE(strlen(text));
    char *escaped = allocated(malloc(size));
    text_escape(escaped, size, text, style);
    return escaped;
}

char *display_vformat(const char *format, va_list arguments)
{
    char *raw = NULL;
    if (vasprintf(&raw, format, arguments) < 0)
        raw = NULL;
    char *escaped = escaped_copy(allocated(raw), TEXT_VISIBLE);
    free(raw);
    return escaped;
}

/* Moves *cursor past one character, and returns its width. */
static size_t next_width(const char **cursor)
{
    if (isascii(**cursor)) {
        ++*cursor;
        return 1;
    }
    uint32_t code;
    *cursor += utf8_decode(*cursor, &code);
    int columns = wcwidth((wchar_t)code);
    return columns < 0 ? 1 : (size_t)columns;
}

size_t display_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += next_width(&text);
    return width;
}

struct strbuf display_cut(const char *text, size_t columns)
{
    char *escaped = escaped_copy(text, TEXT_VISIBLE);
    bool cut = columns > 0 && display_width(escaped) > columns;
    const char *end = escaped;
    size_t width = 0;
    for (const char *next = end; *next && (width += next_width(&next)) <= columns - cut;)
        end = next;
    struct strbuf line = strbuf_of("%.*s%s", (int)(end - escaped), escaped, cut ? "~" : "");
    free(escaped);
    return line;
}

bool is_terminal(FILE *out)
{
    const char *terminal = getenv("TERM");
    return terminal && *terminal && strcmp(terminal, "dumb") != 0 && isatty(fileno(out));
}

bool has_colour_output(FILE *out)
{
    const char *refusal = getenv("NO_COLOR");
    return !(refusal && *refusal) && is_terminal(out);
}

void print_tone(FILE *out, enum tone tone)
{
    static const int codes[] = {
        [TONE_HEADING] = 1, [TONE_GOOD] = 32, [TONE_WARNING] = 33, [TONE_BAD] = 31};
    if (has_colour_output(out))
        fprintf(out, "\033[%dm", codes[tone]);
}

void print_toned(FILE *out, enum tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = display_vformat(format, arguments);
    va_end(arguments);
    if (tone != TONE_PLAIN)
        print_tone(out, tone);
    fputs(line, out);
    if (tone != TONE_PLAIN)
        print_tone(out, TONE_PLAIN);
    print_newline(out);
    free(line);
}

void print_newline(FILE *out)
{
    fputc('\n', out);
}

void print_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = display_vformat(format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "poolctl: %s\n", line);
    free(line);
}

void print_json(FILE *out, const json_t *value, size_t flags, const char *end)
{
    char *dump = allocated(json_dumps(value, flags | JSON_ENCODE_ANY));
    char *escaped = escaped_copy(dump, TEXT_JSON);
    fprintf(out, "%s%s", escaped, end);
    free(escaped);
    free(dump);
}
