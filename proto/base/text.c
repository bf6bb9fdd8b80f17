#include "proto/base/text.h"

#include <assert.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/utf8.h"

#define ESCAPE_SIZE sizeof "\\u0000"

static bool is_unsafe(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    return control || code == 0x061c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* The byte order mark is a blank, which also covers files that were joined with cat. */
static bool is_blank(uint32_t code)
{
    return code == ' ' || code == '\t' || code == '\f' || code == '\v' || code == 0xa0 ||
           (code >= 0x2000 && code <= 0x200b) || code == 0x202f || code == 0x2060 ||
           code == 0x3000 || code == 0xfeff;
}

static bool is_invisible(uint32_t code)
{
    return code == 0xad || code == 0x200c || code == 0x200d || (code >= 0x205f && code <= 0x206f) ||
           (code != ' ' && is_blank(code));
}

/* Writes the first character of `text` in this style, and returns how many bytes that covered. */
static size_t escape_character(char out[ESCAPE_SIZE], const char *text, enum text_style style)
{
    uint32_t code;
    size_t length = utf8_decode(text, &code);
    bool escaped = (length == 1 && code >= 0x80) || is_unsafe(code) ||
                   (style != TEXT_CLEAN && is_invisible(code));
    if (!escaped || (style == TEXT_JSON && code == '\n')) {
        if (style == TEXT_QUOTED && code == '"')
            *out++ = '\\';
        memcpy(out, text, length);
        out[length] = '\0';
        return length;
    }
    if (style == TEXT_JSON || (style == TEXT_QUOTED && length > 1)) {
        snprintf(out, ESCAPE_SIZE, "\\u%04x", (uint16_t)code);
        return length;
    }
    snprintf(out, ESCAPE_SIZE, "\\x%02x", (uint8_t)*text);
    return 1;
}

const char *text_escape(char *out, size_t size, const char *text, enum text_style style)
{
    assert(size > 0);
    const char *last = out + size - 1;
    while (*text && out < last) {
        if (*text >= ' ' && *text <= '~' && (*text != '"' || style != TEXT_QUOTED)) {
            *out++ = *text++;
            continue;
        }
        char escaped[ESCAPE_SIZE];
        size_t length = escape_character(escaped, text, style);
        if (strlen(escaped) > (size_t)(last - out))
            break;
        out = stpcpy(out, escaped);
        text += length;
    }
    *out = '\0';
    return text;
}

char *text_clean(char *out, size_t size, const char *text)
{
    text_escape(out, size, text, TEXT_CLEAN);
    return out;
}

/* Measures the run of blanks, or else of other characters, that starts `text`. */
static size_t span(const char *text, bool blanks, const char *stops)
{
    size_t length = 0;
    while (text[length] && !(*stops && strchr(stops, text[length]))) {
        uint32_t code;
        size_t step = utf8_decode(text + length, &code);
        if (is_blank(code) != blanks)
            break;
        length += step;
    }
    return length;
}

size_t text_blanks_length(const char *text)
{
    return span(text, true, "");
}

size_t text_word_length(const char *text, const char *stops)
{
    return span(text, false, stops);
}

char *text_trim(char *text)
{
    text += text_blanks_length(text);
    char *end = text;
    for (char *word = text; *word; word = end + text_blanks_length(end))
        end = word + text_word_length(word, "");
    *end = '\0';
    return text;
}

/* Integers do the work, because a program's locale may change the point in a printed double. */
char *text_size(char *out, size_t size, uint64_t bytes, enum size_style style)
{
    static const char *const iec[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB", NULL};
    static const char *const brief[] = {" bytes", "K", "M", "G", "T", NULL};
    const char *const *unit = style == SIZE_EXACT ? brief : iec;
    uint64_t scale = 1;
    for (; bytes / scale >= 1024 && unit[1]; unit++)
        scale *= 1024;

    uint64_t tenths = bytes / scale * 10 + bytes % scale * 10 / scale;
    uint64_t rest = bytes % scale * 10 % scale;
    if (style == SIZE_ROUNDED && rest + tenths % 2 > scale / 2) /* A tie goes to the even digit. */
        tenths++;
    if (style == SIZE_EXACT && bytes == 1)
        snprintf(out, size, "1 byte");
    else if (bytes % scale == 0)
        snprintf(out, size, "%" PRIu64 "%s", bytes / scale, *unit);
    else if (style != SIZE_ROUNDED)
        snprintf(out, size, "%" PRIu64 ".%" PRIu64 "%s (%" PRIu64 " bytes)", tenths / 10,
                 tenths % 10, *unit, bytes);
    else
        snprintf(out, size, "%" PRIu64 ".%" PRIu64 "%s", tenths / 10, tenths % 10, *unit);
    return out;
}

char *text_bytes(char out[TEXT_BYTES_SIZE], uint64_t bytes)
{
    return text_size(out, TEXT_BYTES_SIZE, bytes, SIZE_EXACT_IEC);
}
