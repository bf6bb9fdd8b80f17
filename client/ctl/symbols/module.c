#include "client/ctl/symbols/module.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/ctl/output/print.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define CACHED_MODULES 32

struct image {
    int fd; /* This is open while there is an `elf`. */
    Elf *elf;
    Dwarf *dwarf;
};

struct entry {
    char *path;
    char *build_id;
    struct image binary;
    struct image debug;  /* This is a separate file of debug information. */
    struct image shared; /* This holds what dwz moved out of either. */
    struct module module;
};

static struct entry cache[CACHED_MODULES];
static size_t next_evicted;

/* The type is checked through O_PATH, which neither opens a device nor waits on a FIFO. */
static int open_regular(const char *path)
{
    if (path[0] != '/')
        return -1;
    int path_fd = open(path, O_PATH | O_CLOEXEC);
    if (path_fd < 0)
        return -1;
    struct stat status;
    int fd = -1;
    if (fstat(path_fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0)
        fd = open(strbuf_of("/proc/self/fd/%d", path_fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    close(path_fd);
    return fd;
}

static struct strbuf hex_of(const void *bytes, ssize_t length)
{
    struct strbuf hex = {""};
    for (ssize_t i = 0; i < length && i < 64; i++)
        strbuf_add(&hex, "", "%02x", ((const unsigned char *)bytes)[i]);
    return hex;
}

static void image_close(struct image *image)
{
    if (image->elf) {
        dwarf_end(image->dwarf);
        elf_end(image->elf);
        close(image->fd);
    }
    *image = (struct image){0};
}

/* Returns NULL, or why the file is of no use. */
static const char *image_open(struct image *image, const char *path, const char *build_id)
{
    int fd = open_regular(path);
    if (fd < 0)
        return "file not readable";
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const void *bytes = NULL;
    ssize_t length = 0;
    if (elf)
        length = dwelf_elf_gnu_build_id(elf, &bytes);
    if (length <= 0 || strcasecmp(hex_of(bytes, length).text, build_id) != 0) {
        elf_end(elf);
        close(fd);
        return "build id differs";
    }
    *image = (struct image){fd, elf, dwarf_begin_elf(elf, DWARF_C_READ, NULL)};
    return NULL;
}

static bool open_debug(struct image *image, const char *path, const char *build_id)
{
    if (image_open(image, path, build_id) == NULL && !image->dwarf)
        image_close(image);
    return image->dwarf != NULL;
}

static bool open_debug_by_id(struct image *image, const char *build_id)
{
    if (strlen(build_id) <= 2 || build_id[strspn(build_id, "0123456789abcdef")])
        return false;
    struct strbuf path = strbuf_of(DEBUG_ROOT "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
    return open_debug(image, path.text, build_id);
}

/* Tries a linked file where gdb does: beside the module, in .debug there, and under DEBUG_ROOT. */
static bool open_debug_by_link(struct image *image, const char *module, const char *link,
                               const char *build_id)
{
    static const char *const places[][2] = {{"", ""}, {"", "/.debug"}, {DEBUG_ROOT, ""}};
    if (link[0] == '/')
        return open_debug(image, link, build_id);
    const char *slash = strrchr(module, '/');
    for (size_t i = 0; slash && i < sizeof places / sizeof *places; i++) {
        struct strbuf path = strbuf_of("%s%.*s%s/%s", places[i][0], (int)(slash - module), module,
                                       places[i][1], link);
        if (open_debug(image, path.text, build_id))
            return true;
    }
    return false;
}

static void find_separate_debug(struct entry *entry)
{
    if (open_debug_by_id(&entry->debug, entry->build_id) || !entry->binary.elf)
        return;
    GElf_Word checksum;
    const char *link = dwelf_elf_gnu_debuglink(entry->binary.elf, &checksum);
    if (link)
        open_debug_by_link(&entry->debug, entry->path, link, entry->build_id);
}

/* Left to itself, libdw would open whatever path the file names, with no check. */
static bool attach_shared_debug(struct entry *entry, Dwarf *dwarf)
{
    const char *link = NULL;
    const void *bytes = NULL;
    ssize_t length = dwelf_dwarf_gnu_debugaltlink(dwarf, &link, &bytes);
    if (length <= 0)
        return length == 0;
    struct strbuf id = hex_of(bytes, length);
    if (!open_debug_by_id(&entry->shared, id.text) &&
        !open_debug_by_link(&entry->shared, entry->path, link, id.text))
        return false;
    dwarf_setalt(dwarf, entry->shared.dwarf);
    return dwelf_dwarf_gnu_debugaltlink(entry->shared.dwarf, &link, &bytes) == 0;
}

static struct module load(struct entry *entry)
{
    if (!*entry->build_id)
        return (struct module){.problem = "no build id"};
    elf_version(EV_CURRENT);
    const char *problem = image_open(&entry->binary, entry->path, entry->build_id);
    if (!entry->binary.dwarf)
        find_separate_debug(entry);
    const struct image *image = entry->debug.elf ? &entry->debug : &entry->binary;
    if (!image->elf)
        return (struct module){.problem = problem};
    if (!image->dwarf || !attach_shared_debug(entry, image->dwarf))
        return (struct module){.problem = "no debug information", .elf = image->elf};
    return (struct module){.elf = image->elf, .dwarf = image->dwarf};
}

static void evict(struct entry *entry)
{
    image_close(&entry->binary);
    image_close(&entry->debug);
    image_close(&entry->shared);
    free(entry->path);
    free(entry->build_id);
    *entry = (struct entry){0};
}

const struct module *module_find(const char *path, const char *build_id)
{
    for (size_t i = 0; i < CACHED_MODULES && cache[i].path; i++) {
        if (strcmp(cache[i].path, path) == 0 && strcmp(cache[i].build_id, build_id) == 0)
            return &cache[i].module;
    }
    struct entry *entry = &cache[next_evicted++ % CACHED_MODULES];
    evict(entry);
    entry->path = allocated(strdup(path));
    entry->build_id = allocated(strdup(build_id));
    entry->module = load(entry);
    return &entry->module;
}
