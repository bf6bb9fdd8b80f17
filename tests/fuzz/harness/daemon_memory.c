/* The hosted daemon's variables, heap and mappings, so that a kill can take them away. */
#include <msgpack.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/fuzz/harness/daemon.h"

/* fuzz.mk gives the daemon's variables these sections. */
extern uint64_t __start_daemon_data[], __stop_daemon_data[], __start_daemon_bss[],
    __stop_daemon_bss[];

struct possession {
    uintptr_t hidden; /* inverted, or LeakSanitizer would take this for a reference */
    size_t mapped;    /* 0 for the heap */
};

static struct possession possessions[1 << 16];
static size_t count;
static struct {
    FILE *file;
    char **text;
} streams[8];
static size_t stream_count;
static msgpack_zone *zone;
static void *first_data;

static void *own(void *memory, size_t mapped)
{
    expect(count < COUNT_OF(possessions), "the daemon has too many allocations");
    if (memory)
        possessions[count++] = (struct possession){~(uintptr_t)memory, mapped};
    return memory;
}

static void *disown(void *memory)
{
    for (size_t i = count; memory && i--;) {
        if (possessions[i].hidden == ~(uintptr_t)memory) {
            possessions[i] = possessions[--count];
            break;
        }
    }
    return memory;
}

STAND_IN(void *, malloc)(size_t size)
{
    return own(malloc(size), 0);
}

STAND_IN(void *, calloc)(size_t number, size_t size)
{
    return own(calloc(number, size), 0);
}

STAND_IN(void *, realloc)(void *block, size_t size)
{
    return own(realloc(disown(block), size), 0);
}

STAND_IN(void *, reallocarray)(void *block, size_t number, size_t size)
{
    return own(reallocarray(disown(block), number, size), 0);
}

STAND_IN(void *, aligned_alloc)(size_t align, size_t size)
{
    return own(aligned_alloc(align, size), 0);
}

STAND_IN(FILE *, open_memstream)(char **text, size_t *size)
{
    expect(stream_count < COUNT_OF(streams), "too many streams are open");
    streams[stream_count].text = text;
    return streams[stream_count++].file = open_memstream(text, size);
}

STAND_IN(int, fclose)(FILE *file)
{
    size_t at = 0;
    while (at < stream_count && streams[at].file != file)
        at++;
    int result = fclose(file);
    if (at < stream_count) {
        own(*streams[at].text, 0);
        streams[at] = streams[--stream_count];
    }
    return result;
}

STAND_IN(char *, strdup)(const char *text)
{
    return own(strdup(text), 0);
}

STAND_IN(__attribute__((format(printf, 2, 3))) int, asprintf)(char **out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(out, format, arguments);
    va_end(arguments);
    own(length < 0 ? NULL : *out, 0);
    return length;
}

STAND_IN(void, free)(void *block)
{
    free(disown(block));
}

STAND_IN(msgpack_zone *, msgpack_zone_new)(size_t size)
{
    expect(!zone, "the host keeps track of only one zone");
    return zone = msgpack_zone_new(size);
}

STAND_IN(void *, mmap)(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *memory = mmap(at, size, protection, flags, fd, offset);
    return memory == MAP_FAILED ? memory : own(memory, size);
}

STAND_IN(int, munmap)(void *at, size_t size)
{
    return munmap(disown(at), size);
}

/* Past ASan, since it has put guards between the variables. NULL for `from` gives zeroes. */
__attribute__((no_sanitize("address", "undefined"))) static void
copy_words(volatile uint64_t *to, const uint64_t *from, size_t words)
{
    for (size_t i = 0; from && i < words; i++)
        to[i] = from[i];
    for (size_t i = 0; !from && i < words; i++)
        to[i] = 0;
}

void host_memory_save(void)
{
    size_t words = (size_t)(__stop_daemon_data - __start_daemon_data);
    first_data = calloc(words, sizeof(uint64_t));
    copy_words(first_data, __start_daemon_data, words);
}

void host_memory_reset(void)
{
    while (count) {
        struct possession last = possessions[--count];
        void *memory = (void *)~last.hidden; // NOLINT(performance-no-int-to-ptr)
        if (last.mapped)
            munmap(memory, last.mapped);
        else
            free(memory);
    }
    msgpack_zone_free(zone);
    zone = NULL;
    copy_words(__start_daemon_data, first_data, (size_t)(__stop_daemon_data - __start_daemon_data));
    copy_words(__start_daemon_bss, NULL, (size_t)(__stop_daemon_bss - __start_daemon_bss));
}
