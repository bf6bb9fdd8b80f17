/* Reads a whole file, up to a limit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct file_contents {
    uint8_t *bytes; /* The caller frees these. */
    size_t size;
};

/* Returns 0 or an errno: EFBIG past `limit`, and ESPIPE for a pipe or device if `regular_only`. */
int config_file_read(const char *path, size_t limit, bool regular_only,
                     struct file_contents *contents);
