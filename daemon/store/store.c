#include "daemon/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/base/failure.h"
#include "daemon/base/log.h"
#include "daemon/base/machine.h"
#include "daemon/base/memory.h"
#include "daemon/store/fd_store.h"
#include "proto/base/bounds.h"
#include "proto/base/list.h"
#include "proto/wire/frame.h"

#define STORE_MAGIC UINT64_C(0x74617473646c6f70)
#define STORE_BYTES (UINT32_C(1) << 30)
#define GROWTH_BYTES 65536
#define SMALLEST_BITS 6
#define LARGEST_BITS 20

/* The first four fields stay where they are in every version. */
struct header {
    uint64_t magic;
    uint32_t version;
    uint32_t layout; /* of the ledgers, journals and channels */
    char release[16];
    _Atomic uint64_t end; /* of the last block */
    uint64_t serial;
    uint64_t spare[2];
    struct totals totals;
};

struct block {
    _Atomic uint32_t kind;
    uint32_t size_bits;
    uint32_t size;             /* of what it holds */
    _Atomic uint32_t replaces; /* the offset of a block that ends when this one begins; or 0 */
    uint64_t serial;           /* the order of creation, which a replacement inherits */
    struct block *next_free;   /* the next daemon ignores it */
    char bytes[];
};

static_assert(offsetof(struct header, totals) == 64 && sizeof(struct block) == 32, "stored format");

struct totals *totals;
static int fd = -1;
static struct header *header;
static size_t committed;
static struct block *free_blocks[LARGEST_BITS + 1];

static struct block *block_at(uint64_t offset)
{
    return (struct block *)(void *)((char *)header + offset);
}

static struct block *block_of(const void *bytes)
{
    return container_of(bytes, struct block, bytes);
}

#define for_each_block(block)                                                                \
    for (struct block * (block) = block_at(sizeof *header); (block) < block_at(header->end); \
         (block) = (void *)((char *)(block) + ((size_t)1 << (block)->size_bits)))

/* Maps the store, in place of the earlier mapping if there is one. */
static int map(bool is_shared, struct failure *failure)
{
    int flags = MAP_NORESERVE | (is_shared ? MAP_SHARED : MAP_PRIVATE) |
                (fd < 0 ? MAP_ANONYMOUS : 0) | (header ? MAP_FIXED : 0);
    /* Private memory is made writable as needed, or all of it would count as committed. */
    void *base =
        mmap(header, STORE_BYTES, is_shared ? PROT_READ | PROT_WRITE : PROT_NONE, flags, fd, 0);
    if (base == MAP_FAILED ||
        (!is_shared && mprotect(base, at_most(committed, STORE_BYTES), PROT_READ | PROT_WRITE)))
        return fail(failure, E_SYSTEM, "cannot map the daemon's state: %s", strerror(errno));
    madvise(base, STORE_BYTES, MADV_NOHUGEPAGE);
    madvise(base, STORE_BYTES, MADV_DONTDUMP);
    header = base;
    totals = &header->totals;
    return 0;
}

static bool make_room(size_t end)
{
    size_t size = (end + GROWTH_BYTES - 1) / GROWTH_BYTES * GROWTH_BYTES;
    if (size <= committed)
        return true;
    if (size > STORE_BYTES)
        return false;
    if (fd < 0 && mprotect(header, size, PROT_READ | PROT_WRITE))
        return false;
    if (fd >= 0 && posix_fallocate(fd, 0, (off_t)size))
        return false;
    committed = size;
    return true;
}

static int create(struct failure *failure)
{
    if (fd_store_is_present() && (fd = memory_open_file("poold-state", 0, failure)) < 0)
        return failure->code;
    if (map(fd >= 0, failure))
        return failure->code;
    if (!make_room(sizeof *header))
        return fail(failure, E_SYSTEM, "there is no memory for the daemon's state");
    *header = (struct header){STORE_MAGIC, STORE_VERSION, LAYOUT_VERSION, POOLD_VERSION,
                              .end = sizeof *header};
    totals->instance = machine_random();
    struct failure cause;
    if (fd_store_add(STORED_FD_STATE, fd, &cause)) {
        log_line("%s; nothing will outlast this daemon", cause.message);
        fd_store_disable();
    }
    return 0;
}

static int check_header(struct failure *failure)
{
    if (committed < offsetof(struct header, end) || header->magic != STORE_MAGIC)
        return fail(failure, E_PROTOCOL, "it is not a poold's");
    if (!header->version || header->version > STORE_VERSION || header->layout != LAYOUT_VERSION)
        return fail(failure, E_VERSION,
                    "poold %.16s wrote it in format %" PRIu32 " with layout %" PRIu32
                    ", and poold %s reads formats up to %d with layout %d",
                    header->release, header->version, header->layout, POOLD_VERSION, STORE_VERSION,
                    LAYOUT_VERSION);
    if (committed > STORE_BYTES || committed < sizeof *header || header->end > committed ||
        header->end < sizeof *header)
        return fail(failure, E_PROTOCOL, "its size is wrong");
    return 0;
}

static int check_blocks(struct failure *failure)
{
    for_each_block(block) {
        size_t offset = (size_t)((char *)block - (char *)header);
        if (header->end - offset < sizeof *block || block->size_bits < SMALLEST_BITS ||
            block->size_bits > LARGEST_BITS ||
            header->end - offset < (size_t)1 << block->size_bits || block->kind >= STORED_KINDS ||
            (block->kind &&
             (block->size > (UINT32_C(1) << block->size_bits) - sizeof *block ||
              block->replaces % (1 << SMALLEST_BITS) || block->replaces >= header->end)))
            return fail(failure, E_PROTOCOL, "it is damaged at byte %zu", offset);
    }
    return 0;
}

static void end_replaced(struct block *block)
{
    block_at(block->replaces)->kind = STORED_NOTHING;
    block->replaces = 0;
}

static void add_free(struct block *block)
{
    block->next_free = free_blocks[block->size_bits];
    free_blocks[block->size_bits] = block;
}

static int adopt(struct failure *failure)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail(failure, E_SYSTEM, "%s", strerror(errno));
    committed = (size_t)status.st_size;
    if (map(false, failure) || check_header(failure) || check_blocks(failure))
        return failure->code;
    header->version = STORE_VERSION;
    snprintf(header->release, sizeof header->release, "%s", POOLD_VERSION);
    for_each_block(block)
        if (block->kind && block->replaces >= sizeof *header)
            end_replaced(block);
    for_each_block(block)
        if (!block->kind)
            add_free(block);
    return 0;
}

int store_open(struct failure *failure)
{
    fd = fd_store_take(STORED_FD_STATE);
    if (!fd_store_had_state())
        return create(failure);
    if (fd < 0)
        return fail(failure, E_PROTOCOL, "the fd store has pools, but not their description");
    return adopt(failure);
}

/* Copies what restoring changed, which is only the version, blocks that have ended, and fields that
 * the next daemon ignores. A block must end before its replacement forgets it. The rest goes in any
 * order. */
static void write_back(const uint64_t *copy, size_t size)
{
    for_each_block(block) {
        size_t offset = (size_t)((char *)block - (char *)header);
        if (block->kind && !((const struct block *)(copy + offset / sizeof *copy))->kind)
            block->kind = STORED_NOTHING;
    }
    uint64_t *words = (void *)header;
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (words[i] != copy[i])
            words[i] = copy[i];
}

int store_take_over(struct failure *failure)
{
    size_t size = header->end;
    void *copy =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (copy == MAP_FAILED)
        return fail_no_memory(failure);
    memcpy(copy, header, size);
    if (map(true, failure) == 0)
        write_back(copy, size);
    munmap(copy, size);
    return failure->code;
}

void *store_draft(size_t size)
{
    unsigned bits = SMALLEST_BITS;
    while (bits <= LARGEST_BITS && (size_t)1 << bits < size + sizeof(struct block))
        bits++;
    if (bits > LARGEST_BITS)
        return NULL;
    struct block *block = free_blocks[bits];
    if (block) {
        free_blocks[bits] = block->next_free;
    } else {
        if (!make_room(header->end + ((size_t)1 << bits)))
            return NULL;
        block = block_at(header->end);
        block->size_bits = bits;
        header->end += (size_t)1 << bits;
    }
    block->size = (uint32_t)size;
    block->serial = ++header->serial;
    store_relaxed(&block->replaces, 0);
    return block->bytes;
}

static void set_kind(struct block *block, enum stored_kind kind)
{
    store_order();
    store_relaxed(&block->kind, kind);
    store_order();
}

void store_commit(void *block, enum stored_kind kind)
{
    set_kind(block_of(block), kind);
}

void store_free(void *block)
{
    if (!block)
        return;
    set_kind(block_of(block), STORED_NOTHING);
    add_free(block_of(block));
}

size_t store_size_of(const void *block)
{
    return block_of(block)->size;
}

bool store_begin(struct writer *writer)
{
    writer_init(writer);
    put_map(writer, NULL);
    return fd_store_is_present();
}

int store_save(void **block, enum stored_kind kind, struct writer *writer, struct failure *failure)
{
    put_end(writer);
    char *bytes = writer->failed ? NULL : store_draft(writer->size);
    if (bytes)
        memcpy(bytes, writer->bytes, writer->size);
    writer_free(writer);
    if (!bytes && failure)
        return fail_no_memory(failure);
    if (!bytes) {
        log_line("there is no memory to store a change, so a restart would undo it");
        return E_SYSTEM;
    }
    struct block *old = *block ? block_of(*block) : NULL;
    if (old) {
        block_of(bytes)->serial = old->serial;
        block_of(bytes)->replaces = (uint32_t)((char *)old - (char *)header);
    }
    store_commit(bytes, kind);
    if (old) {
        end_replaced(block_of(bytes));
        add_free(old);
    }
    *block = bytes;
    return 0;
}

void put_stored_fields(struct writer *writer, const struct fields *fields)
{
    put_uint(writer, "field_count", fields->count);
    put_bytes(writer, "fields", fields->bytes, fields->size);
}

struct fields *get_stored_fields(struct reader reader)
{
    get_required(reader, "fields");
    msgpack_object_bin bytes = get_bytes(reader, "fields");
    uint32_t count = (uint32_t)get_uint(reader, "field_count", 0, LIMIT_KEYS, 0);
    if (reader.failure->code)
        return NULL;
    struct fields *fields = malloc(sizeof *fields + bytes.size);
    if (!fields)
        return fail_null(reader.failure, E_SYSTEM, NO_MEMORY_TEXT);
    *fields = (struct fields){count, bytes.size};
    memcpy(fields->bytes, bytes.ptr, bytes.size);
    return fields;
}

static int oldest_first(const void *left, const void *right)
{
    const struct block *a = *(struct block *const *)left, *b = *(struct block *const *)right;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

/* Returns the blocks of a kind, oldest first, in an array that ends with NULL. */
static struct block **list_kind(enum stored_kind kind, struct failure *failure)
{
    size_t count = 0;
    for_each_block(block)
        count += block->kind == kind;
    struct block **list = calloc(count + 1, sizeof(struct block *));
    if (!list)
        return fail_null(failure, E_SYSTEM, NO_MEMORY_TEXT);
    count = 0;
    for_each_block(block)
        if (block->kind == kind)
            list[count++] = block;
    qsort(list, count, sizeof(struct block *), oldest_first);
    return list;
}

static void restore_map(struct block *block, int (*restore)(void *block, struct reader reader),
                        struct failure *failure)
{
    struct frame frame = {0};
    msgpack_unpacked reader;
    msgpack_unpacked_init(&reader);
    if (frame_scan(&frame, block->bytes, block->size, block->size) != FRAME_COMPLETE)
        fail(failure, E_PROTOCOL, "one of its records cannot be read");
    else if (msgpack_unpack_next(&reader, block->bytes, block->size, NULL) !=
             MSGPACK_UNPACK_SUCCESS)
        fail_no_memory(failure);
    else
        restore(block->bytes, reader_of(&reader.data, "record", failure));
    msgpack_unpacked_destroy(&reader);
}

int store_each_map(enum stored_kind kind, int (*restore)(void *block, struct reader reader),
                   struct failure *failure)
{
    struct block **list = list_kind(kind, failure);
    for (size_t i = 0; list && list[i] && !failure->code; i++)
        restore_map(list[i], restore, failure);
    free(list);
    return failure->code;
}

int store_each_struct(enum stored_kind kind, size_t size,
                      int (*restore)(void *block, struct failure *failure), struct failure *failure)
{
    struct block **list = list_kind(kind, failure);
    for (size_t i = 0; list && list[i] && !failure->code; i++) {
        if (list[i]->size < size)
            fail(failure, E_PROTOCOL, "one of its blocks is too short");
        else
            restore(list[i]->bytes, failure);
    }
    free(list);
    return failure->code;
}

unsigned store_next_id(uint64_t *last, unsigned most, bool (*is_taken)(unsigned id))
{
    for (unsigned tries = 0; tries < most; tries++) {
        *last = *last % most + 1;
        if (!is_taken((unsigned)*last))
            return (unsigned)*last;
    }
    return 0;
}
