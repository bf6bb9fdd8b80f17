#include "client/ctl/text.h"

#include <locale.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define NOT_UTF8 UINT32_MAX

struct phrase phrase_of(const char *format, ...)
{
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

void phrase_add(struct phrase *phrase, const char *separator, const char *format, ...)
{
    size_t used = strlen(phrase->text);
    if (used > 0)
        snprintf(phrase->text + used, sizeof phrase->text - used, "%s", separator);
    used = strlen(phrase->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase->text + used, sizeof phrase->text - used, format, arguments);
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

void text_init(void)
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

char *text_escape(const char *text)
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

char *text_vformat(const char *format, va_list arguments)
{
    char *raw = NULL;
    if (vasprintf(&raw, format, arguments) < 0)
        raw = NULL;
    char *escaped = text_escape(allocated(raw));
    free(raw);
    return escaped;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    while (*text) {
        int columns = wcwidth((wchar_t)next_character(&text));
        width += columns < 0 ? 1 : (size_t)columns;
    }
    return width;
}

struct phrase text_shell_word(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:@";
    if (*word && !word[strspn(word, plain)])
        return phrase_of("%s", word);
    struct phrase quoted = {"'"};
    for (; *word; word++) {
        if (*word == '\'')
            phrase_add(&quoted, "", "'\\''");
        else
            phrase_add(&quoted, "", "%c", *word);
    }
    phrase_add(&quoted, "", "'");
    return quoted;
}

void text_line(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = text_vformat(format, arguments);
    va_end(arguments);
    fprintf(out, "%s\n", line);
    free(line);
}

void text_gap(FILE *out)
{
    fputc('\n', out);
}

void text_complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = text_vformat(format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "poolctl: %s\n", line);
    free(line);
}

void text_json(FILE *out, const json_t *value, size_t flags)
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
