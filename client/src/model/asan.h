/* What ASan is told of a pool's slots: one is accessible while the client holds it, or any
 * reference to it.
 *
 * References are kept here by handle, so leaving one twice, or one that the client never had, does
 * nothing. They may be left late, when the slot has come back to another thread: taking a slot
 * whole ends the count of every earlier reference to it. */
#pragma once

#include "proto/ledger/ledger.h"

struct asan_tracker;

/* *out is NULL if the program has no ASan, or ASan cannot tell this pool's slots apart. The other
 * calls take that, and do nothing. */
int asan_tracker_new(const struct ledger *ledger, bool is_strict, struct asan_tracker **out);
void asan_tracker_free(struct asan_tracker *tracker);

void asan_enter_slot(struct asan_tracker *tracker, uint32_t index);
void asan_leave_slot(struct asan_tracker *tracker, uint32_t index);
/* `index` is that of the slot that it reads. */
void asan_enter_reference(struct asan_tracker *tracker, uint64_t handle, uint32_t index);
/* Takes any handle of the pool. */
void asan_leave_reference(struct asan_tracker *tracker, uint64_t handle);
/* These do nothing unless the program was built with ASan. */
bool asan_is_present(void);
