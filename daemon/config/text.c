#include "daemon/config/text.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_surrogate(uint32_t code)
{
    return code >= 0xd800 && code <= 0xdfff;
}

/* Returns the character's length. The terminating NUL is no continuation, so it stops the read. */
static size_t read_utf8(const char *text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;

    *code = bytes[0];
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 1;
    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 1;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[length] || value > 0x10ffff || is_surrogate(value))
        return 1;
    *code = value;
    return length;
}

static size_t write_utf8(char *out, uint32_t code)
{
    static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = 1 + (size_t)(code >= 0x80) + (size_t)(code >= 0x800) + (size_t)(code > 0xffff);

    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(lead[length] | code);
    return length;
}

static uint32_t utf16_unit(const unsigned char *bytes, bool big_endian)
{
    return (uint32_t)bytes[big_endian ? 0 : 1] << 8 | bytes[big_endian ? 1 : 0];
}

static size_t utf16_to_utf8(char *out, const unsigned char *bytes, size_t size)
{
    const uint32_t replacement = 0xfffd;
    bool big_endian = bytes[0] == 0xfe;
    size_t length = 0;

    for (size_t i = 2; i < size; i += 2) {
        uint32_t code = i + 1 < size ? utf16_unit(bytes + i, big_endian) : replacement;
        uint32_t next = i + 3 < size ? utf16_unit(bytes + i + 2, big_endian) : 0;
        if ((code & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
            i += 2;
        }
        length += write_utf8(out + length, is_surrogate(code) ? replacement : code);
    }
    return length;
}

char *config_text_decode(const char *bytes, size_t size, size_t *length)
{
    bool utf16 =
        size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    char *text = calloc(utf16 ? size / 2 * 3 + 1 : size + 1, 1);

    if (!text)
        return NULL;
    *length = size;
    if (utf16)
        *length = utf16_to_utf8(text, (const unsigned char *)bytes, size);
    else if (size > 0)
        memcpy(text, bytes, size);
    return text;
}

/* The byte order mark counts, which also covers files that were joined with cat. */
static bool is_blank(uint32_t code)
{
    return code == ' ' || code == '\t' || code == '\f' || code == '\v' || code == 0xa0 ||
           (code >= 0x2000 && code <= 0x200b) || code == 0x202f || code == 0x2060 ||
           code == 0x3000 || code == 0xfeff;
}

static bool is_invisible(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code <= 0x9f) || code == 0xad || code == 0x61c ||
           (code >= 0x200c && code <= 0x200f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x205f && code <= 0x206f) || (code != ' ' && is_blank(code));
}

size_t config_text_blank(const char *text)
{
    uint32_t code;
    size_t length = read_utf8(text, &code);

    return is_blank(code) ? length : 0;
}

size_t config_text_step(const char *text)
{
    uint32_t code;

    return read_utf8(text, &code);
}

size_t config_text_leading_blanks(const char *text)
{
    size_t length = 0;

    while (config_text_blank(text + length))
        length += config_text_blank(text + length);
    return length;
}

char *config_text_trim(char *text)
{
    text += config_text_leading_blanks(text);
    char *end = text;
    for (char *at = text; *at; at += config_text_step(at))
        if (!config_text_blank(at))
            end = at + config_text_step(at);
    *end = '\0';
    return text;
}

bool config_text_has_control(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            return true;
    return false;
}

void config_text_escape(char *out, size_t size, const char *text)
{
    size_t used = 0;

    out[0] = '\0';
    while (*text) {
        char piece[16];
        uint32_t code;
        size_t length = read_utf8(text, &code);

        if (length == 1 && (code >= 0x80 || is_invisible(code)))
            snprintf(piece, sizeof piece, "\\x%02x", (unsigned)code);
        else if (is_invisible(code))
            snprintf(piece, sizeof piece, "\\u%04x", (unsigned)code);
        else
            snprintf(piece, sizeof piece, "%s%.*s", code == '"' ? "\\" : "", (int)length, text);
        if (used + strlen(piece) + sizeof "..." > size) {
            snprintf(out + used, size - used, "...");
            return;
        }
        used += (size_t)snprintf(out + used, size - used, "%s", piece);
        text += length;
    }
}

struct config_quote config_quote(const char *text)
{
    struct config_quote quote;
    char escaped[sizeof quote.text - 2];

    config_text_escape(escaped, sizeof escaped, text);
    snprintf(quote.text, sizeof quote.text, "\"%s\"", escaped);
    return quote;
}
