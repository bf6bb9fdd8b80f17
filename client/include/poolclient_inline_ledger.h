/* An acquire and a release with one swap each in the ledger: of a slot that this thread has
 * released before, in a direct pool with no feature or hook. poolclient_inline.h includes this, for
 * threads that have no cache; nothing here is for programs to use. */
#ifndef POOLCLIENT_INLINE_LEDGER_H
#define POOLCLIENT_INLINE_LEDGER_H

#ifndef POOLD_IN_LIBRARY
#pragma GCC system_header /* keeps it clear of the program's warning flags */
#endif

#define POOLD_INLINE_ static __inline__ __attribute__((__always_inline__, __artificial__))
#define POOLD_RARELY_(condition) __builtin_expect(!!(condition), 0)
#define POOLD_LOAD_(object, order) __atomic_load_n(object, __ATOMIC_##order)
#define POOLD_STORE_(object, value, order) __atomic_store_n(object, value, __ATOMIC_##order)

/* client/src/api/fast_path.h asserts that these are the ledger's. */
enum {
    POOLD_POOL_BITS_ = 12,
    POOLD_RECORD_BITS_ = 6,
    POOLD_MARKER_BITS_ = 4,
    POOLD_GENERATION_SHIFT_ = 24,
    POOLD_HELD_ = 2,
    POOLD_MARKER_SET_ = 1,
    POOLD_WANTED_ = 7,
    POOLD_HINTS_ = 256,
    POOLD_LANES_AT_ = 65536,
    POOLD_STREAK_STEP_ = 256
};

struct poold_header_ {
    uint32_t features, tick, wanted;
};

struct poold_record_ {
    uint64_t word, acquired[2], tick, released;
};

struct poold_lane_ {
    uint64_t hints[POOLD_HINTS_];
    uint32_t top;
};

/* The start of a poold_pool. */
struct poold_fast_ {
    const unsigned char *sites; /* by site id: 1 if its calls may take this path */
    struct poold_header_ *header;
    char *records;
    uint64_t *markers;
    char *data;
    uint64_t index_field, index_limit, word_scale, generation_unit, stride, slot_size;
    uint64_t free_offset, held_offset; /* see poold_fits_() */
    uint64_t issue_step, free_step;    /* added to a word to acquire, and to release */
};

/* This thread's lane in every pool, in bytes from the first; 0 until it has one. */
#ifdef __GLIBC__
extern __thread uint32_t poold_lane_v1 __attribute__((__tls_model__("initial-exec")));
#else /* musl refuses that model in what dlopen() loads */
extern __thread uint32_t poold_lane_v1;
#endif
/* Finishes a release that has lost its swap, or has won it and must set a marker or wake
 * waiters. */
int poold_finish_release_v1(poold_pool *pool, poold_handle handle, poold_site *site, int has_won);
/* Counts POOLD_STREAK_STEP_ acquires towards a cache for this thread. */
void poold_count_streak_v2(poold_pool *pool);

POOLD_INLINE_ struct poold_lane_ *poold_lane_of_(struct poold_fast_ *pool, uint32_t offset)
{
    return (struct poold_lane_ *)(void *)((char *)pool + POOLD_LANES_AT_ + offset);
}

/* Every fast path asks this first: in a forked child no site is open, and the shared memory is
 * gone. gcc would not fold an atomic load of the byte into the comparison. */
POOLD_INLINE_ int poold_site_is_open_(const struct poold_fast_ *pool, uint64_t site)
{
    return POOLD_LOAD_(&pool->sites, RELAXED)[site];
}

/* Does the path with one swap apply? */
POOLD_INLINE_ int poold_is_plain_(const struct poold_fast_ *pool, uint64_t site)
{
    return !POOLD_RARELY_(!poold_site_is_open_(pool, site)) &&
           !POOLD_RARELY_(POOLD_LOAD_(&pool->header->features, RELAXED));
}

/* `bits` are a handle's index, still shifted as in the handle. */
POOLD_INLINE_ struct poold_record_ *poold_record_of_(const struct poold_fast_ *pool, uint64_t bits)
{
    return (struct poold_record_ *)(void *)(pool->records +
                                            (bits >> (POOLD_POOL_BITS_ - POOLD_RECORD_BITS_)));
}

/* Checks in one comparison that `word` is of the handle's generation, with the owner and state that
 * `offset` was made for. Any other word leaves bits where the handle has its index and pool. */
POOLD_INLINE_ int poold_fits_(const struct poold_fast_ *pool, poold_handle handle, uint64_t bits,
                              uint64_t word, uint64_t offset)
{
    return word * pool->word_scale + offset + bits == handle;
}

/* Makes the evidence that the owner of a held word with no flags acted at `site`. */
POOLD_INLINE_ uint64_t poold_evidence_(uint64_t held, uint64_t site)
{
    return (held << 8) + site - (POOLD_HELD_ << 8);
}

POOLD_INLINE_ int poold_swap_(struct poold_record_ *record, uint64_t from, uint64_t to)
{
    return !POOLD_RARELY_(!__atomic_compare_exchange_n(&record->word, &from, to, 0,
                                                       __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
}

/* The swap FREE -> HELD, for a slot that has not been issued since the handle `last`. Sets *held to
 * its new word. This is the public copy of slot_issue() in proto/ledger/acquire.h. */
POOLD_INLINE_ int poold_issue_(const struct poold_fast_ *pool, struct poold_record_ *record,
                               poold_handle last, uint64_t bits, uint64_t *held)
{
    uint64_t word = POOLD_LOAD_(&record->word, SEQ_CST);
    *held = word + pool->issue_step;
    return !POOLD_RARELY_(!poold_fits_(pool, last, bits, word, pool->free_offset)) &&
           poold_swap_(record, word, *held);
}

POOLD_INLINE_ void poold_record_acquire_(struct poold_record_ *record, uint64_t held, uint64_t site,
                                         uint32_t tick)
{
    char *evidence =
        (char *)record->acquired + ((uint32_t)held >> (POOLD_GENERATION_SHIFT_ - 3) & 8);
    POOLD_STORE_(&record->tick, tick, RELAXED);
    /* Release: reports take this as proof that the tick is this holder's. */
    POOLD_STORE_((uint64_t *)(void *)evidence, poold_evidence_(held, site), RELEASE);
}

/* Call for an open site, whose id this is. Returns 0 if it has done nothing. What does not depend
 * on the swap is worked out before it, since nothing overlaps with a swap. */
POOLD_INLINE_ int poold_acquire_plain_(struct poold_fast_ *pool, poold_slot *out, uint64_t id)
{
    if (POOLD_RARELY_(POOLD_LOAD_(&pool->header->features, RELAXED)))
        return 0;
    struct poold_lane_ *lane = poold_lane_of_(pool, poold_lane_v1);
    uint32_t top = POOLD_LOAD_(&lane->top, RELAXED);
    if (POOLD_RARELY_(!top--))
        return 0;

    poold_handle last = POOLD_LOAD_(&lane->hints[top % POOLD_HINTS_], RELAXED);
    uint64_t bits = last & pool->index_field;
    struct poold_record_ *record = poold_record_of_(pool, bits);
    uint64_t held;
    poold_handle handle = last + pool->generation_unit;
    void *data = pool->data + (bits >> POOLD_POOL_BITS_) * pool->stride;
    size_t size = pool->slot_size;
    if (!poold_issue_(pool, record, last, bits, &held))
        return 0;

    POOLD_STORE_(&lane->top, top, RELAXED);
    poold_record_acquire_(record, held, id, POOLD_LOAD_(&pool->header->tick, RELAXED));
    __asm__("" : "+r"(data), "+r"(size)); /* a vector store would delay a release's load */
    out->handle = handle;
    out->data = data;
    out->size = size;
    out->tag = 0;
    /* The slot's generation counts these acquires, so that this path needs no count of its own. */
    if (POOLD_RARELY_(!(held & (uint64_t)(POOLD_STREAK_STEP_ - 1) << POOLD_GENERATION_SHIFT_)))
        poold_count_streak_v2((poold_pool *)(void *)pool);
    return 1;
}

/* Call after poold_is_plain_(). Returns 1 if it has done nothing, and else the release's result. */
POOLD_INLINE_ int poold_release_plain_(struct poold_fast_ *pool, poold_handle handle,
                                       poold_site *site, uint64_t id)
{
    uint64_t bits = handle & pool->index_field;
    uint32_t offset = poold_lane_v1;
    if (POOLD_RARELY_(bits >= POOLD_LOAD_(&pool->index_limit, RELAXED)) || POOLD_RARELY_(!offset))
        return 1;
    struct poold_record_ *record = poold_record_of_(pool, bits);
    uint64_t word = POOLD_LOAD_(&record->word, SEQ_CST), freed = word + pool->free_step;
    if (POOLD_RARELY_(!poold_fits_(pool, handle, bits, word, pool->held_offset)))
        return 1;

    struct poold_lane_ *lane = poold_lane_of_(pool, offset);
    uint32_t top = POOLD_LOAD_(&lane->top, RELAXED);
    const uint32_t *wanted = &pool->header->wanted;
    const uint64_t *marker = &pool->markers[bits >> (POOLD_POOL_BITS_ + POOLD_MARKER_BITS_)];
    /* The evidence goes first: after the swap the record is not ours. A hint may be wrong. */
    POOLD_STORE_(&record->released, poold_evidence_(word, id), RELAXED);
    POOLD_STORE_(&lane->hints[top % POOLD_HINTS_], handle, RELAXED);
    POOLD_STORE_(&lane->top, top + 1, RELAXED);
    if (!poold_swap_(record, word, freed))
        return poold_finish_release_v1((poold_pool *)(void *)pool, handle, site, 0);
    if (POOLD_RARELY_(POOLD_LOAD_(marker, SEQ_CST) != POOLD_MARKER_SET_) ||
        POOLD_RARELY_(POOLD_LOAD_(wanted, SEQ_CST) & POOLD_WANTED_))
        return poold_finish_release_v1((poold_pool *)(void *)pool, handle, site, 1);
    return 0;
}

#endif
