/* Defines the product's versions and limits. The manual quotes them, so change both together. */
#pragma once

#include <stdint.h>

#define POOLD_VERSION "0.2.0"
#define PROTOCOL_VERSION 1
/* This covers the ledger and the journal. A client of another layout must use the protocol. */
#define LAYOUT_VERSION 1

/* A library says this when it opens a channel, if it honours what that has gained since layout 1.
 */
#define CHANNEL_LAYOUT_VERSION 2

#define LIMIT_NAME 63
#define LIMIT_POOLS 2048 /* half of the ids, so that a freed id rests before its reuse */
#define LIMIT_CLIENTS 16384
#define LIMIT_SLOTS (UINT32_C(1) << 24)
#define LIMIT_SLOT_SIZE (UINT64_C(1) << 30)
#define LIMIT_ALIGN (UINT64_C(2) << 20)
#define LIMIT_POOL_ADDRESS_SPACE (UINT64_C(1) << 40)
#define LIMIT_ADDRESS_SPACE (UINT64_C(16) << 40)
#define LIMIT_DURATION_MS INT32_MAX

#define LIMIT_TEMPLATES 1023
#define LIMIT_TEMPLATE_BYTES (UINT64_C(64) << 20)
#define LIMIT_PARTS 64

#define LIMIT_CHANNELS 1024
#define LIMIT_SUBSCRIBERS 64
#define LIMIT_ENDPOINTS 512 /* senders and receivers of one channel */
#define LIMIT_CHANNEL_DEPTH 16384
#define LIMIT_HEADER 256 /* bytes of the user's own, beside a message's slot */
#define LIMIT_TYPE 127   /* bytes in the name of a channel's type */
#define LIMIT_CALLS 256  /* in flight from one caller */
#define LIMIT_TRANSFER_BATCH 1024
#define LIMIT_SHARES 1024 /* tickets made by one call */
#define LIMIT_REFERENCES 65536

#define LIMIT_REQUEST_BYTES 65536
#define LIMIT_REPLY_BYTES (UINT32_C(16) << 20)
#define LIMIT_DEPTH 8
#define LIMIT_KEYS 64
#define LIMIT_ACQUIRE_BATCH 65536
#define LIMIT_RELEASE_BATCH 4096
#define LIMIT_WAITS 256
#define LIMIT_UNANSWERED 8192 /* requests that one `resume` can name */
#define LIMIT_TOKEN 63
#define LIMIT_UNREAD_FDS 12
#define LIMIT_BUFFERED_BYTES (UINT32_C(32) << 20)

#define LIMIT_SITE_FILE 255
#define LIMIT_SITE_FUNCTION 127
#define LIMIT_PROTOCOL_SITES 1024

/* At least this many bytes after each slot of a strict pool are checked for overruns. */
#define GUARD_BYTES 64
