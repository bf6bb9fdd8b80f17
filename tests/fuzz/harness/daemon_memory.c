/* Tracks the fuzzed daemon's variables, heap and mappings, so that a kill can reset them. */
#include <msgpack.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/fuzz/harness/daemon.h"

/* fuzz.mk gives the daemon's variables these sections. */
extern uint64_t __start_daemon_data[], __stop_daemon_data[], __start_daemon_bss[],
    __stop_daemon_bss[];

struct allocation {
    uintptr_t hidden; /* inverted, or LeakSanitizer would take this for a reference */
    size_t mapped;    /* 0 for the heap */
};

static struct allocation allocations[1 << 16];
static size_t count;
static struct {
    FILE *file;
    char **text;
} streams[8];
static size_t stream_count;
static msgpack_zone *zone;
static void *first_data;

static void *track(void *memory, size_t mapped)
{
    expect(count < COUNT_OF(allocations), "the daemon has too many allocations");
    if (memory)
        allocations[count++] = (struct allocation){~(uintptr_t)memory, mapped};
    return memory;
}

static void *untrack(void *memory)
{
    for (size_t i = count; memory && i--;) {
        if (allocations[i].hidden == ~(uintptr_t)memory) {
            allocations[i] = allocations[--count];
            break;
        }
    }
    return memory;
}

MOCK(void *, malloc)(size_t size)
{
    return track(malloc(size), 0);
}

MOCK(void *, calloc)(size_t number, size_t size)
{
    return track(calloc(number, size), 0);
}

MOCK(void *, realloc)(void *block, size_t size)
{
    return track(realloc(untrack(block), size), 0);
}

MOCK(void *, reallocarray)(void *block, size_t number, size_t size)
{
    return track(reallocarray(untrack(block), number, size), 0);
}

MOCK(void *, aligned_alloc)(size_t align, size_t size)
{
    return track(aligned_alloc(align, size), 0);
}

MOCK(FILE *, open_memstream)(char **text, size_t *size)
{
    expect(stream_count < COUNT_OF(streams), "too many streams are open");
    streams[stream_count].text = text;
    return streams[stream_count++].file = open_memstream(text, size);
}

MOCK(int, fclose)(FILE *file)
{
    size_t at = 0;
    while (at < stream_count && streams[at].file != file)
        at++;
    int result = fclose(file);
    if (at < stream_count) {
        track(*streams[at].text, 0);
        streams[at] = streams[--stream_count];
    }
    return result;
}

MOCK(char *, strdup)(const char *text)
{
    return track(strdup(text), 0);
}

MOCK(__attribute__((format(printf, 2, 3))) int, asprintf)(char **out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(out, format, arguments);
    va_end(arguments);
    track(length < 0 ? NULL : *out, 0);
    return length;
}

MOCK(void, free)(void *block)
{
    free(untrack(block));
}

MOCK(msgpack_zone *, msgpack_zone_new)(size_t size)
{
    expect(!zone, "the harness tracks only one zone");
    return zone = msgpack_zone_new(size);
}

MOCK(void *, mmap)(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *memory = mmap(at, size, protection, flags, fd, offset);
    return memory == MAP_FAILED ? memory : track(memory, size);
}

MOCK(int, munmap)(void *at, size_t size)
{
    return munmap(untrack(at), size);
}

/* This bypasses ASan, which has put guard bytes between the variables. It writes zeroes if `from`
 * is NULL. */
__attribute__((no_sanitize("address", "undefined"))) static void
copy_words(volatile uint64_t *to, const uint64_t *from, size_t words)
{
    for (size_t i = 0; from && i < words; i++)
        to[i] = from[i];
    for (size_t i = 0; !from && i < words; i++)
        to[i] = 0;
}

void daemon_memory_save(void)
{
    size_t words = (size_t)(__stop_daemon_data - __start_daemon_data);
    first_data = calloc(words, sizeof(uint64_t));
    copy_words(first_data, __start_daemon_data, words);
}

void daemon_memory_reset(void)
{
    while (stream_count)
        __wrap_fclose(streams[0].file);
    while (count) {
        struct allocation last = allocations[--count];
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
