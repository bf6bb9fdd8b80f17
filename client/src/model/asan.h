/* Tells AddressSanitizer which of a pool's slots are accessible: those that the client holds, or
 * holds a reference to.
 *
 * References are tracked by handle, so leaving one twice, or one that the client never had, does
 * nothing. One may be left late, after the slot has come back to another thread, so entering a slot
 * itself ends the count of all earlier references to it. */
#pragma once

#include "proto/ledger/ledger.h"

struct asan_tracker;

bool asan_is_present(void);
/* Sets *out to NULL if the program has no ASan, or ASan cannot tell this pool's slots apart. The
 * other calls do nothing with a NULL tracker. */
int asan_tracker_new(const struct ledger *ledger, bool is_strict, struct asan_tracker **out);
void asan_tracker_free(struct asan_tracker *tracker);

void asan_enter_slot(struct asan_tracker *tracker, uint32_t index);
void asan_leave_slot(struct asan_tracker *tracker, uint32_t index);
/* `index` is that of the slot that the reference reads. */
void asan_enter_reference(struct asan_tracker *tracker, uint64_t handle, uint32_t index);
/* Ignores a handle that is not a reference. */
void asan_leave_reference(struct asan_tracker *tracker, uint64_t handle);
