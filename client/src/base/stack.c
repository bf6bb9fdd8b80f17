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
#include "client/src/base/thread.h"
#include "client/src/base/unwind_rule.h"
#include "proto/base/hash.h"

#if defined(__GLIBC__) && defined(__x86_64__) && defined(__LP64__)
#define WALKS_BY_RULES
#endif

/* Room for the library's own frames, which are then left out. */
#define OWN_FRAMES 16
#define MODULE_CACHE 256
#define OFFSET_MASK ((UINT64_C(1) << FRAME_MODULE_SHIFT) - 1)

#define PLACE_BITS 11
#define PLACES (1 << PLACE_BITS)

/* Holds what is known of a return address. None of it changes until a module is unloaded. */
struct place {
    uintptr_t address;
    uint64_t frame;
    struct unwind_rule rule;
};

/* One thread's hash table. It is emptied when it is three quarters full. */
struct places {
    unsigned long long unloads;
    size_t count;
    struct place table[PLACES];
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

static int describe_place(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct place *place = context;
    uint64_t offset = place->address - module->dlpi_addr;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            offset - segment->p_vaddr < segment->p_memsz) {
            place->frame = (uint64_t)module_id(module) << FRAME_MODULE_SHIFT | offset;
#ifdef WALKS_BY_RULES
            place->rule = unwind_rule_find(module, place->address);
#endif
            return 1;
        }
    }
    return 0;
}

static size_t first_position(uintptr_t address)
{
    return (size_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PLACE_BITS));
}

/* Code that is in no module is not kept, since a module may yet be loaded there. */
__attribute__((noinline)) static struct place add_place(struct places *places, size_t position,
                                                        uintptr_t address)
{
    struct place place = {.address = address,
                          .frame = (uint64_t)SITE_UNRECORDED << FRAME_MODULE_SHIFT |
                                   (address & OFFSET_MASK)};
    if (!dl_iterate_phdr(describe_place, &place))
        return place;
    if (++places->count > PLACES / 4 * 3) {
        memset(places->table, 0, sizeof places->table);
        places->count = 1;
        position = first_position(address);
    }
    return places->table[position] = place;
}

static inline struct place find_place(struct places *places, uintptr_t address)
{
    size_t position = first_position(address);
    for (; places->table[position].address; position = (position + 1) % PLACES)
        if (places->table[position].address == address)
            return places->table[position];
    return add_place(places, position, address);
}

static int forget_if_unloaded(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct places *places = context;
    if (places->unloads != module->dlpi_subs) {
        memset(places, 0, sizeof *places);
        places->unloads = module->dlpi_subs;
    }
    return 1;
}

#ifdef WALKS_BY_RULES
/* Returns false at a frame that has no rule, such as a signal's or one of generated code. */
__attribute__((noinline, no_sanitize("address", "thread"))) static bool
walk_by_rules(struct places *places, uint64_t *frames, const void *from, size_t *out)
{
    uintptr_t address;
    const char *stack_pointer, *frame_pointer;
    /* The builtin makes this function keep a frame pointer, so that no output is in its register.
     */
    __asm__ volatile("lea 0(%%rip), %0; mov %%rsp, %1; mov %%rbp, %2"
                     : "=&r"(address), "=&r"(stack_pointer), "=&r"(frame_pointer)
                     : "r"(__builtin_frame_address(0)));
    size_t count = 0;
    while (address && count < SITE_FRAMES) {
        struct place place = find_place(places, address);
        if (count || address == (uintptr_t)from)
            frames[count++] = place.frame;
        if (place.rule.kind == UNWIND_OUTERMOST)
            break;
        if (place.rule.kind == UNWIND_UNKNOWN)
            return false;
        const char *base =
            place.rule.kind == UNWIND_FROM_STACK_POINTER ? stack_pointer : frame_pointer;
        if ((uintptr_t)base + (uintptr_t)place.rule.offset <= (uintptr_t)stack_pointer)
            return false;
        stack_pointer = base + place.rule.offset;
        address = ((const uintptr_t *)(const void *)stack_pointer)[-1];
        if (place.rule.frame_pointer_at)
            frame_pointer =
                *(const char *const *)(const void *)(stack_pointer + place.rule.frame_pointer_at);
    }
    *out = count;
    return true;
}
#endif

static size_t walk_by_unwinder(struct places *places, uint64_t *frames, const void *from)
{
    void *addresses[OWN_FRAMES + SITE_FRAMES];
#ifdef __GLIBC__
    size_t found = (size_t)backtrace(addresses, OWN_FRAMES + SITE_FRAMES);
#else /* musl has no unwinder, so the stack is only the caller */
    size_t found = from != NULL;
    addresses[0] = (void *)from;
#endif
    size_t count = 0;
    for (size_t i = 0; i < found && count < SITE_FRAMES; i++)
        if (count || addresses[i] == from)
            frames[count++] = find_place(places, (uintptr_t)addresses[i]).frame;
    return count;
}

size_t stack_capture(uint64_t frames[SITE_FRAMES], const void *from)
{
    struct places *places = this_thread.places;
    if (!places) {
        if (!(places = this_thread.places = calloc(1, sizeof *places)))
            return 0;
        thread_watch_exit();
    }
    dl_iterate_phdr(forget_if_unloaded, places);
#ifdef WALKS_BY_RULES
    size_t count = 0;
    if (walk_by_rules(places, frames, from, &count))
        return count;
#endif
    return walk_by_unwinder(places, frames, from);
}
