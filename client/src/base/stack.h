/* The calling thread's stack, as frames that can be symbolised after this process has gone. */
#pragma once

#include "proto/ledger/site.h"

/* Captures from the frame that returns to `from`, outwards. Returns the number of frames. */
size_t stack_capture(uint64_t frames[SITE_FRAMES], const void *from);
