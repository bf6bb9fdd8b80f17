#include "proto/base/text.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool layout = code == 0x061c || code == 0x200e || code == 0x200f ||
                  (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return !control && !layout && !surrogate && code <= 0x10ffff;
}

/* The length of the printable character at `text`, or 0. */
static size_t printable_length(const uint8_t *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return is_printable(text[0]);
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    uint32_t code = text[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= least[length] && is_printable(code) ? length : 0;
}

char *text_clean(char *out, size_t size, const char *text)
{
    size_t at = 0;
    while (*text) {
        size_t length = printable_length((const uint8_t *)text);
        if (at + (length ? length : 4) >= size)
            break;
        if (length) {
            memcpy(out + at, text, length);
            at += length;
            text += length;
        } else {
            at += (size_t)snprintf(out + at, size - at, "\\x%02x", (uint8_t)*text++);
        }
    }
    out[at] = '\0';
    return out;
}

char *text_bytes(char out[TEXT_BYTES_SIZE], uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    unsigned unit = 0;
    while (bytes >> 10 * unit >= 1024)
        unit++;
    uint64_t scale = UINT64_C(1) << 10 * unit;
    unsigned whole = (unsigned)(bytes / scale);
    if (bytes % scale == 0)
        snprintf(out, TEXT_BYTES_SIZE, "%u %s", whole, units[unit]);
    else
        snprintf(out, TEXT_BYTES_SIZE, "%u.%u %s", whole, (unsigned)(bytes % scale * 10 / scale),
                 units[unit]);
    return out;
}
