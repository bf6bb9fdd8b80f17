#include "client/src/base/stack.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

#include "client/src/base/site_table.h"
#include "proto/base/hash.h"

/* Room for the library's own frames, which are then left out. */
#define OWN_FRAMES 16
#define MODULE_CACHE 256
#define OFFSET_MASK ((UINT64_C(1) << FRAME_MODULE_SHIFT) - 1)

struct capture {
    void *const *addresses;
    uint64_t *frames;
    size_t count;
    size_t unlocated;
};

static size_t padded(size_t size, size_t align)
{
    return (size + align - 1) & ~(align - 1);
}

static void read_build_id(const struct dl_phdr_info *module, char *out, size_t size)
{
    out[0] = '\0';
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        size_t align = segment->p_align == 8 ? 8 : 4;
        for (size_t at = 0;
             segment->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
            const ElfW(Nhdr) *note = (const void *)(module->dlpi_addr + segment->p_vaddr + at);
            size_t head = padded(sizeof *note + note->n_namesz, align);
            bool is_id = note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
                         memcmp(note + 1, "GNU", 4) == 0;
            for (size_t i = 0; is_id && i < note->n_descsz && 2 * i + 2 < size; i++)
                snprintf(out + 2 * i, 3, "%02x", ((const uint8_t *)note)[head + i]);
            at += head + padded(note->n_descsz, align);
        }
    }
}

/* Stores a loaded module as a site, with its path as the file and its build id as the function. */
static uint16_t intern_module(const struct dl_phdr_info *module)
{
    char path[PATH_MAX], build_id[LIMIT_SITE_FUNCTION + 1];
    union site_buffer buffer;
    const char *name = *module->dlpi_name ? module->dlpi_name : "/proc/self/exe";
    read_build_id(module, build_id, sizeof build_id);
    site_build(&buffer, realpath(name, path) ? path : module->dlpi_name, 0, build_id, NULL, 0);
    return site_intern(&buffer.site);
}

static uint16_t module_id(const struct dl_phdr_info *module)
{
    /* Each entry is key:48 | id:16. An address gets another module only after an unload, so the key
     * includes the count of unloads. */
    static _Atomic uint64_t cache[MODULE_CACHE];
    uint64_t key = hash_add(hash_add(0, (uintptr_t)module->dlpi_phdr), module->dlpi_subs);
    uint64_t entry = atomic_load(&cache[key % MODULE_CACHE]);
    if (entry >> 16 != key >> 16) {
        entry = key >> 16 << 16 | intern_module(module);
        atomic_store(&cache[key % MODULE_CACHE], entry);
    }
    return (uint16_t)entry;
}

static int locate_frames(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct capture *capture = context;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        for (size_t i = 0;
             segment->p_type == PT_LOAD && segment->p_flags & PF_X && i < capture->count; i++) {
            uint64_t offset = (uintptr_t)capture->addresses[i] - module->dlpi_addr;
            if (offset - segment->p_vaddr < segment->p_memsz) {
                capture->frames[i] = (uint64_t)module_id(module) << FRAME_MODULE_SHIFT | offset;
                capture->unlocated--;
            }
        }
    }
    return capture->unlocated == 0;
}

static size_t walk_stack(void **addresses, const void *from)
{
#ifdef __GLIBC__
    (void)from;
    return (size_t)backtrace(addresses, OWN_FRAMES + SITE_FRAMES);
#else /* musl has no unwinder, so the stack is only the caller */
    addresses[0] = (void *)from;
    return from != NULL;
#endif
}

size_t stack_capture(uint64_t frames[SITE_FRAMES], const void *from)
{
    void *addresses[OWN_FRAMES + SITE_FRAMES];
    size_t count = walk_stack(addresses, from), first = 0;
    while (first < count && addresses[first] != from)
        first++;
    count = count - first < SITE_FRAMES ? count - first : SITE_FRAMES;
    for (size_t i = 0; i < count; i++) /* this stays for code that is in no module */
        frames[i] = (uint64_t)SITE_UNRECORDED << FRAME_MODULE_SHIFT |
                    ((uintptr_t)addresses[first + i] & OFFSET_MASK);
    struct capture capture = {addresses + first, frames, count, count};
    if (count)
        dl_iterate_phdr(locate_frames, &capture);
    return count;
}
