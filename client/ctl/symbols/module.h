/* Opens the files behind a stack frame: a program or library, and its debug information.
 *
 * Paths come from clients, so only regular files are opened, and only one whose build id matches is
 * used. Files are found here and handed to libdw, never through libdwfl, whose search may ask a
 * debuginfod server. */
#pragma once

#include <elfutils/libdw.h>

struct module {
    const char *problem; /* This says why there is no `elf`, or no `dwarf`. */
    Elf *elf;
    Dwarf *dwarf;
};

/* The result is never NULL, and is valid until the next call. */
const struct module *module_find(const char *path, const char *build_id);
