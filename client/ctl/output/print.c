#include "client/ctl/output/print.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#define NOT_UTF8 UINT32_MAX

struct strbuf strbuf_of(const char *format, ...)
{
    struct strbuf strbuf;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(strbuf.text, sizeof strbuf.text, format, arguments);
    va_end(arguments);
    return strbuf;
}

void strbuf_add(struct strbuf *strbuf, const char *separator, const char *format, ...)
{
    size_t used = strlen(strbuf->text);
    if (used > 0)
        snprintf(strbuf->text + used, sizeof strbuf->text - used, "%s", separator);
    used = strlen(strbuf->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(strbuf->text + used, sizeof strbuf->text - used, format, arguments);
    va_end(arguments);
}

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

/* Takes one character off *cursor, or one byte if that starts none. */
static uint32_t next_character(const char **cursor)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*cursor)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return NOT_UTF8;
    int extra = 1 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x3fU >> extra);
    for (int i = 1; i <= extra; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return NOT_UTF8;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < smallest[extra] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return NOT_UTF8;
    *cursor += extra;
    return code;
}

static bool is_unsafe(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool layout = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return control || layout || code == NOT_UTF8;
}

char *display_escape(const char *text)
{
    char *escaped = allocated(malloc(strlen(text) * 4 + 1));
    char *end = escaped;
    while (*text) {
        const char *start = text;
        bool unsafe = is_unsafe(next_character(&text));
        for (; start < text; start++) {
            if (unsafe)
                end += snprintf(end, sizeof "\\x00", "\\x%02x", (unsigned char)*start);
            else
                *end++ = *start;
        }
    }
    *end = '\0';
    return escaped;
}

char *display_vformat(const char *format, va_list arguments)
{
    char *raw = NULL;
    if (vasprintf(&raw, format, arguments) < 0)
        raw = NULL;
    char *escaped = display_escape(allocated(raw));
    free(raw);
    return escaped;
}

static size_t next_width(const char **cursor)
{
    int columns = wcwidth((wchar_t)next_character(cursor));
    return columns < 0 ? 1 : (size_t)columns;
}

size_t display_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += next_width(&text);
    return width;
}

size_t display_fit(const char *text, size_t columns)
{
    const char *end = text;
    size_t width = 0;
    for (const char *next = text; *next && (width += next_width(&next)) <= columns;)
        end = next;
    return (size_t)(end - text);
}

struct strbuf display_cut(const char *text, size_t columns)
{
    char *escaped = display_escape(text);
    bool cut = columns > 0 && display_width(escaped) > columns;
    struct strbuf strbuf =
        strbuf_of("%.*s%s", (int)display_fit(escaped, columns - cut), escaped, cut ? "~" : "");
    free(escaped);
    return strbuf;
}

struct strbuf shell_quote(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:@";
    if (*word && !word[strspn(word, plain)])
        return strbuf_of("%s", word);
    struct strbuf quoted = {"'"};
    for (; *word; word++) {
        if (*word == '\'')
            strbuf_add(&quoted, "", "'\\''");
        else
            strbuf_add(&quoted, "", "%c", *word);
    }
    strbuf_add(&quoted, "", "'");
    return quoted;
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

PRINTF_LIKE(3, 0)
static void print_line_from(FILE *out, enum tone tone, const char *format, va_list arguments)
{
    char *line = display_vformat(format, arguments);
    if (tone != TONE_PLAIN)
        print_tone(out, tone);
    fputs(line, out);
    if (tone != TONE_PLAIN)
        print_tone(out, TONE_PLAIN);
    print_newline(out);
    free(line);
}

void print_toned(FILE *out, enum tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line_from(out, tone, format, arguments);
    va_end(arguments);
}

void print_line(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line_from(out, TONE_PLAIN, format, arguments);
    va_end(arguments);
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

void print_json(FILE *out, const json_t *value, size_t flags)
{
    char *dump = allocated(json_dumps(value, flags | JSON_ENCODE_ANY));
    const char *unwritten = dump;
    for (const char *cursor = dump; *cursor;) {
        const char *start = cursor;
        uint32_t code = next_character(&cursor);
        /* jansson has escaped the C0 controls in strings, so a newline here is indentation. */
        if (code == '\n' || !is_unsafe(code))
            continue;
        fwrite(unwritten, 1, (size_t)(start - unwritten), out);
        fprintf(out, "\\u%04x", code);
        unwritten = cursor;
    }
    fputs(unwritten, out);
    free(dump);
}
