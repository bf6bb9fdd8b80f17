/* A client's mapping of a pool's slots, and what the kernel lets the process do with it.
 *
 * The whole reserve is mapped, so that no address moves, but only the slots up to the highest that
 * the client has *reached* are accessible. So mlockall() and memory checkers, which touch all that
 * they can, commit nothing beyond that. The reach never shrinks.
 *
 * A client that gets a reference before any slot of its own only reads the pool, so its mapping
 * becomes read-only. With its first slot of its own, it becomes writable for good. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum payload_use {
    PAYLOAD_UNUSED, /* writable, until the first slot or reference decides */
    PAYLOAD_READ,
    PAYLOAD_WRITTEN,
    PAYLOAD_READ_ONLY, /* its descriptor allows no more */
};

struct payload {
    _Atomic uint32_t reached;  /* slots */
    _Atomic uint32_t writable; /* `reached` if the use is PAYLOAD_WRITTEN, or else 0 */
    _Atomic enum payload_use use;
    _Atomic bool has_written_slots; /* payload_write_slot() has made some writable */
    bool is_inherited;
    uint8_t *start;
    size_t size;
    size_t page;
    size_t stride;
    uint32_t slots; /* how many the mapping has room for */
    pthread_mutex_t lock;
};

/* Describes the slots' file. */
struct payload_file {
    int fd;
    bool is_read_only;
    uint64_t size;
    size_t align;
    size_t stride;
    uint32_t reserve;
    uint32_t committed;
};

/* Maps the reserve. Where the process has no room for that, as under valgrind, it maps a part that
 * has the committed slots, and `slots` is less than the reserve. Returns 0, or sets an error. */
int payload_map(struct payload *payload, const struct payload_file *file);
void payload_unmap(struct payload *payload);

/* Makes the slots below `end` accessible. */
void payload_reach(struct payload *payload, uint32_t end);
/* Makes the pool writable for good, unless it is open read-only. */
void payload_write_all(struct payload *payload);
/* Makes one slot writable, unless the pool is open read-only. The others stay as they are, but for
 * those on the same pages. */
void payload_write_slot(struct payload *payload, uint32_t index);

/* Says whether the client has that slot to itself. */
typedef bool payload_owns_fn(const void *context, uint32_t index);
/* Write-protects a shared slot, unless the client writes the pool, or owns a slot on that page. */
void payload_read_slot(struct payload *payload, uint32_t index, payload_owns_fn *owns,
                       const void *context);

/* Sets whether a forked child gets the mapping. A child cannot reach further by itself, so it gets
 * the whole reserve accessible. Returns false with errno. */
bool payload_set_inherited(struct payload *payload, bool is_inherited);
