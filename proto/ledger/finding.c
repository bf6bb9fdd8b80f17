#include "proto/ledger/finding.h"

#include "proto/base/hash.h"

uint64_t finding_key(const struct finding *finding)
{
    uint64_t key = (uint64_t)finding->event << 32 | (uint64_t)finding->site << 16;
    key = hash_add(0, key | handle_pool(finding->handle));
    key = hash_add(key, (uint64_t)finding->acquired << 32 | finding->released);
    key = hash_add(hash_add(key, finding->holder), provenance_word(finding->provenance));
    return finding->event == EVENT_RETURNED ? key : hash_add(key, finding->detail);
}
