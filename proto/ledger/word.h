/* Defines a slot's state word, and the words of evidence beside it.
 *
 *   state word   generation:40 | owner:16 | flags:4 | state:4
 *   evidence     generation:32 | value:32
 *
 * The state word is the only truth, and every transition is one compare-and-swap on it. The
 * generation counts how often the slot has been issued. Evidence is written separately, so it
 * carries the generation that it is about, and is believed only for that one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum slot_state {
    SLOT_ABSENT,      /* no memory behind it; what a new ledger reads as */
    SLOT_FREE,        /* belongs to nobody */
    SLOT_HELD,        /* the owner's */
    SLOT_BUSY,        /* given up; the owner is still doing the work of a release */
    SLOT_DELAYED,     /* released, with its bytes kept until the deadline */
    SLOT_QUARANTINED, /* released, and out of use until the deadline */
    SLOT_REVOKED,     /* taken back, but the owner may still be touching it */
    SLOT_PART,        /* the owner's, through the parent of an assembly */
    SLOT_OFFERED,     /* waits for a claim until the deadline, or its keeper's end */
    SLOT_SENDING,     /* in a channel if its cell says so, and otherwise still the owner's */
    SLOT_QUEUED,      /* in a channel, and its sender has gone */
    SLOT_SHARED,      /* read through references, and free once there are none */
    SLOT_STATE_COUNT,
    SLOT_CACHED = SLOT_STATE_COUNT, /* see cache.h; nothing else sees it, unless it is damage */
};

enum {
    WORD_STATE = 0x0f,
    WORD_FLAGS = 0xf0,
    /* A held slot may have these. Any of them takes its release off the fast path. */
    FLAG_OVERDUE = 0x10,    /* the daemon has warned of it */
    FLAG_KEPT = 0x20,       /* deliberately long-lived */
    FLAG_TIMED = 0x40,      /* has a lifetime */
    FLAG_ATTRIBUTES = 0x80, /* its cold record names a template, or makes it a parent */
    /* A part may have this. */
    FLAG_PARENT_REVOKED = 0x40,
    /* A shared slot may have this. */
    FLAG_MISCOUNTED = 0x10, /* a client has died, perhaps between a reference and its count */
    /* A free slot may have this. */
    FLAG_RECOMMITTED = 0x10, /* it was trimmed, so an older hint must not be used */
    /* A slot that has been given up may have this. */
    FLAG_TAKEN_BACK = 0x20, /* it was revoked, so its last holder's release is no misuse */
};

#define WORD_GENERATION_SHIFT 24
#define WORD_GENERATION_ONE (UINT64_C(1) << WORD_GENERATION_SHIFT)
#define WORD_OWNER_AND_STATE (WORD_GENERATION_ONE - 1) /* all but the generation */
#define GENERATION_BITS 40

#define OWNER_NONE 0
#define OWNER_DAEMON 0xffff

/* In the daemon's own release evidence, the site says why it took the slot. */
enum daemon_reason {
    REASON_RECLAIMED = 1,
    REASON_EXPIRED,
    REASON_OPERATOR,
    REASON_CANCELLED,
    REASON_DROPPED,
};

static inline unsigned word_state(uint64_t word)
{
    return word & WORD_STATE;
}

static inline uint16_t word_owner(uint64_t word)
{
    return (uint16_t)(word >> 8);
}

static inline uint64_t word_generation(uint64_t word)
{
    return word >> WORD_GENERATION_SHIFT;
}

static inline uint64_t word_generation_and_owner(uint64_t word)
{
    return word >> 8;
}

/* `state` may include flags. */
static inline uint64_t owner_and_state(uint16_t owner, unsigned state)
{
    return (uint64_t)owner << 8 | state;
}

/* Returns a word of the same generation, with another owner and state. */
static inline uint64_t word_with(uint64_t word, uint16_t owner, unsigned state)
{
    return (word & ~WORD_OWNER_AND_STATE) | owner_and_state(owner, state);
}

/* Returns a word of the next generation. `held` comes from owner_and_state(). */
static inline uint64_t word_issued(uint64_t word, uint64_t held)
{
    return (word | WORD_OWNER_AND_STATE) + 1 + held;
}

/* Returns true if the owner may be touching the slot's bytes. */
static inline bool word_is_held(uint64_t word)
{
    unsigned state = word_state(word);
    return state == SLOT_HELD || state == SLOT_REVOKED || state == SLOT_PART;
}

static inline bool word_is_queued(uint64_t word)
{
    return word_state(word) == SLOT_SENDING || word_state(word) == SLOT_QUEUED;
}

/* Returns the QUEUED word that follows a SENDING one. */
static inline uint64_t word_queued(uint64_t word)
{
    return word_with(word, OWNER_NONE, SLOT_QUEUED | (word & FLAG_ATTRIBUTES));
}

/* Returns true if the slot has been handed off or shared, and not taken or given up since. */
static inline bool word_is_in_transit(uint64_t word)
{
    return word_state(word) >= SLOT_OFFERED && word_state(word) <= SLOT_SHARED;
}

static inline uint64_t evidence_make(uint64_t word, uint32_t value)
{
    return word_generation(word) << 32 | value;
}

/* Returns evidence that the word's owner acted at `site`. */
static inline uint64_t evidence_of_owner(uint64_t word, uint16_t site)
{
    return word_generation_and_owner(word) << 16 | site;
}

static inline bool evidence_is_about(uint64_t evidence, uint64_t generation)
{
    return evidence >> 32 == (uint32_t)generation;
}

/* Says who acted and where, as owner:16 | site:16. With owner 0, it is one of the values below. */
typedef uint32_t actor_id;

enum {
    ACTOR_NONE,        /* it did not happen */
    ACTOR_UNRECORDED,  /* it happened, and left no evidence */
    ACTOR_OVERWRITTEN, /* a later use of the slot replaced the evidence */
    ACTOR_FORGOTTEN,   /* by a client whose owner id has been freed */
};

static inline actor_id actor_make(uint16_t owner, uint16_t site)
{
    return (actor_id)owner << 16 | site;
}

static inline uint16_t actor_owner(actor_id who)
{
    return (uint16_t)(who >> 16);
}

/* Sites have 15 bits. The top bit marks an arrival in the evidence of an acquire, and a hand-off in
 * that of a release. All 16 bits set is the library's "not recorded". */
#define SITE_HANDED 0x8000

static inline uint16_t site_handed(uint16_t site)
{
    return site < SITE_HANDED - 1 ? site | SITE_HANDED : SITE_HANDED;
}

static inline bool actor_is_handed(actor_id who)
{
    return who & SITE_HANDED && (uint16_t)who != UINT16_MAX;
}

static inline uint16_t actor_site(actor_id who)
{
    return (uint16_t)(actor_is_handed(who) ? who & (SITE_HANDED - 1) : who);
}

/* Returns the actor that `evidence` names for `generation`, or the reason why it names none. */
static inline actor_id evidence_actor(uint64_t evidence, uint64_t generation)
{
    int32_t ahead = (int32_t)((uint32_t)(evidence >> 32) - (uint32_t)generation);
    if (ahead > 0)
        return ACTOR_OVERWRITTEN;
    return ahead < 0 || !(actor_id)evidence ? ACTOR_UNRECORDED : (actor_id)evidence;
}
