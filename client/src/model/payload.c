#include "client/src/model/payload.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "client/src/base/error.h"
#include "client/src/base/mapping.h"
#include "proto/base/bounds.h"

/* Each try at mapping a part is this much smaller, which leaves most of the room to the program. */
#define PART_DIVISOR 8

static uint64_t whole_pages(const struct payload *payload, uint64_t slots)
{
    return (slots * payload->stride + payload->page - 1) / payload->page * payload->page;
}

static size_t reached_bytes(const struct payload *payload)
{
    return at_most(whole_pages(payload, payload->reached), payload->size);
}

static int protection_of(enum payload_use use)
{
    return use == PAYLOAD_READ || use == PAYLOAD_READ_ONLY ? PROT_READ : PROT_READ | PROT_WRITE;
}

/* Changing a part may need one more mapping than vm.max_map_count allows. Changing the whole needs
 * none, so then the pool goes unprotected rather than a granted slot being out of reach. */
static void allow(struct payload *payload, size_t from, size_t to, int protection)
{
    if (from < to && mprotect(payload->start + from, to - from, protection) < 0)
        mprotect(payload->start, payload->size,
                 payload->use == PAYLOAD_READ_ONLY ? PROT_READ : PROT_READ | PROT_WRITE);
}

static size_t accessible_bytes(const struct payload *payload)
{
    return payload->is_inherited ? payload->size : reached_bytes(payload);
}

/* Returns false if the program locks its memory, and has no allowance left for these slots. */
static bool extend(struct payload *payload, uint32_t end)
{
    size_t from = reached_bytes(payload), to = at_most(whole_pages(payload, end), payload->size);
    allow(payload, from, to, protection_of(payload->use));
    bool is_locked = from == to || mapping_lock(payload->start + from, to - from);
    payload->reached = end;
    if (payload->use == PAYLOAD_WRITTEN)
        payload->writable = end;
    return is_locked;
}

int payload_map(struct payload *payload, const struct payload_file *file)
{
    struct stat status;
    if (fstat(file->fd, &status) < 0)
        return mapping_fail(file->size);
    if ((uint64_t)status.st_size < file->size)
        return error_set(E_PROTOCOL, "the daemon passed less memory than it said");
    payload->page = (size_t)status.st_blksize; /* a huge page is protected as a whole */
    payload->stride = file->stride;
    payload->use = file->is_read_only ? PAYLOAD_READ_ONLY : PAYLOAD_UNUSED;
    pthread_mutex_init(&payload->lock, NULL);

    uint32_t least = file->committed ? file->committed : 1, slots = file->reserve;
    uint64_t size = file->size;
    while (!(payload->start = mapping_reserve_file(file->fd, size, file->align))) {
        if (slots == least || (errno != ENOMEM && errno != EINVAL)) /* valgrind gives EINVAL */
            return mapping_fail(size);
        slots = slots / PART_DIVISOR > least ? slots / PART_DIVISOR : least;
        size = at_most(whole_pages(payload, slots), file->size);
    }
    payload->size = size;
    payload->slots = slots;
    return extend(payload, file->committed) ? 0 : mapping_fail(reached_bytes(payload));
}

void payload_unmap(struct payload *payload)
{
    if (payload->start)
        munmap(payload->start, payload->size);
}

void payload_reach(struct payload *payload, uint32_t end)
{
    end = at_most(end, payload->slots);
    if (end <= payload->reached)
        return;
    pthread_mutex_lock(&payload->lock);
    if (end > payload->reached)
        extend(payload, end); /* a slot that could not be locked still works */
    pthread_mutex_unlock(&payload->lock);
}

static void begin_writing(struct payload *payload)
{
    if (payload->use == PAYLOAD_READ)
        allow(payload, 0, accessible_bytes(payload), PROT_READ | PROT_WRITE);
    payload->use = PAYLOAD_WRITTEN;
    payload->writable = payload->reached;
}

static bool is_settled(const struct payload *payload)
{
    enum payload_use use = payload->use;
    return use == PAYLOAD_WRITTEN || use == PAYLOAD_READ_ONLY;
}

void payload_write_all(struct payload *payload)
{
    if (is_settled(payload))
        return;
    pthread_mutex_lock(&payload->lock);
    begin_writing(payload);
    pthread_mutex_unlock(&payload->lock);
}

static size_t first_page(const struct payload *payload, uint32_t index)
{
    return index * payload->stride / payload->page * payload->page;
}

static size_t end_page(const struct payload *payload, uint32_t index)
{
    return at_most(whole_pages(payload, index + 1), payload->size);
}

void payload_write_slot(struct payload *payload, uint32_t index)
{
    if (is_settled(payload))
        return;
    pthread_mutex_lock(&payload->lock);
    if (payload->use == PAYLOAD_READ) {
        payload->has_written_slots = true;
        allow(payload, first_page(payload, index), end_page(payload, index),
              PROT_READ | PROT_WRITE);
    } else {
        begin_writing(payload);
    }
    pthread_mutex_unlock(&payload->lock);
}

static bool owns_any_on_page(const struct payload *payload, size_t page, payload_owns_fn *owns,
                             const void *context)
{
    for (size_t index = page / payload->stride;
         index < payload->reached && index * payload->stride < page + payload->page; index++)
        if (owns(context, (uint32_t)index))
            return true;
    return false;
}

/* A slot that becomes the client's during this is made writable afterwards, under the same lock. */
static void protect_again(struct payload *payload, uint32_t index, payload_owns_fn *owns,
                          const void *context)
{
    size_t from = first_page(payload, index), to = end_page(payload, index);
    if (owns(context, index))
        return;
    if (owns_any_on_page(payload, from, owns, context))
        from += payload->page;
    if (from < to && owns_any_on_page(payload, to - payload->page, owns, context))
        to -= payload->page;
    if (from < to)
        mprotect(payload->start + from, to - from, PROT_READ);
}

void payload_read_slot(struct payload *payload, uint32_t index, payload_owns_fn *owns,
                       const void *context)
{
    if (is_settled(payload) || (payload->use == PAYLOAD_READ && !payload->has_written_slots))
        return;
    pthread_mutex_lock(&payload->lock);
    if (payload->use == PAYLOAD_UNUSED) {
        mprotect(payload->start, accessible_bytes(payload), PROT_READ);
        payload->use = PAYLOAD_READ;
    } else if (payload->use == PAYLOAD_READ) {
        protect_again(payload, index, owns, context);
    }
    pthread_mutex_unlock(&payload->lock);
}

bool payload_set_inherited(struct payload *payload, bool is_inherited)
{
    pthread_mutex_lock(&payload->lock);
    size_t from = reached_bytes(payload);
    bool is_done =
        madvise(payload->start, payload->size, is_inherited ? MADV_DOFORK : MADV_DONTFORK) == 0 &&
        mprotect(payload->start + from, payload->size - from,
                 is_inherited ? protection_of(payload->use) : PROT_NONE) == 0;
    if (is_done)
        payload->is_inherited = is_inherited;
    pthread_mutex_unlock(&payload->lock);
    return is_done;
}
