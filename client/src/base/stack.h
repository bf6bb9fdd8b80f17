/* The calling thread's stack, as frames that can be symbolised after this process has gone.
 *
 * The system's unwinder reads its tables anew for each frame, which takes microseconds. So a thread
 * keeps the rule for each return address, and asks the unwinder only if a frame has none. */
#pragma once

#include "proto/ledger/site.h"

/* Captures from the frame that returns to `from`, outwards. Returns the number of frames. */
size_t stack_capture(uint64_t frames[SITE_FRAMES], const void *from);
