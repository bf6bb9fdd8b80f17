#include "proto/ledger/site.h"

#include <string.h>

void site_build(union site_buffer *out, const char *file, uint32_t line, const char *function,
                const uint64_t *frames, size_t frame_count)
{
    struct site *site = &out->site;
    size_t length = strlen(file);
    site->line = line;
    site->file_length = (uint16_t)(length < LIMIT_SITE_FILE ? length : LIMIT_SITE_FILE);
    site->function_length = (uint8_t)strnlen(function, LIMIT_SITE_FUNCTION);
    site->frame_count = (uint8_t)frame_count;

    memset(site->frames, 0, site_size(site) - sizeof *site);
    if (frame_count)
        memcpy(site->frames, frames, frame_count * sizeof *frames);
    memcpy((char *)site_file(site), file + length - site->file_length, site->file_length);
    memcpy((char *)site_function(site), function, site->function_length);
}

bool site_copy(union site_buffer *out, const void *from, size_t available)
{
    struct site *site = &out->site;
    if (available < sizeof *site)
        return false;
    memcpy(site, from, sizeof *site);
    if (site->file_length > LIMIT_SITE_FILE || site->function_length > LIMIT_SITE_FUNCTION ||
        site->frame_count > SITE_FRAMES || site_size(site) > available)
        return false;
    memcpy(site->frames, (const char *)from + sizeof *site, site_size(site) - sizeof *site);
    ((char *)site_file(site))[site->file_length] = '\0';
    ((char *)site_function(site))[site->function_length] = '\0';
    return true;
}
