/* A call site is stored as a line number, an optional stack, a file name and a function name.
 *
 * Evidence names a site by a number that is its client's own; 0 is "not recorded". A frame of a
 * stack is  module:16 | offset:48,  where the module is another site of that client: its path as
 * the file, and its build id as the function. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/wire/limits.h"

#define SITE_IDS 32768
#define SITE_TEXT_BYTES (UINT32_C(4) << 20)
#define SITE_FRAMES 128
#define FRAME_MODULE_SHIFT 48

struct site {
    uint32_t line;
    uint16_t file_length;
    uint8_t function_length;
    uint8_t frame_count;
    uint64_t frames[]; /* then the file and the function, each with a NUL, padded to 8 bytes */
};

static_assert(sizeof(struct site) == 8, "shared layout");

/* This has room for the largest site. */
union site_buffer {
    struct site site;
    char bytes[sizeof(struct site) + SITE_FRAMES * sizeof(uint64_t) + LIMIT_SITE_FILE +
               LIMIT_SITE_FUNCTION + 10];
};

/* Cuts long strings, a file's name at its start. Equal sites come out equal byte for byte. */
void site_build(union site_buffer *out, const char *file, uint32_t line, const char *function,
                const uint64_t *frames, size_t frame_count);
/* Copies a site out of memory that a client may be changing. Returns false if it is malformed. */
bool site_copy(union site_buffer *out, const void *from, size_t available);

static inline size_t site_size(const struct site *site)
{
    size_t text = (size_t)site->file_length + site->function_length + 2;
    return sizeof *site + site->frame_count * sizeof(uint64_t) + ((text + 7) & ~(size_t)7);
}

static inline const char *site_file(const struct site *site)
{
    return (const char *)&site->frames[site->frame_count];
}

static inline const char *site_function(const struct site *site)
{
    return site_file(site) + site->file_length + 1;
}
