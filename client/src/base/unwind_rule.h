/* Reads from a module's .eh_frame how to get from a frame to its caller's, so that the answer can
 * be kept. It knows only the plain frames of x86-64, and leaves every other to the system's
 * unwinder. */
#pragma once

#include <link.h>
#include <stdint.h>

enum unwind_kind {
    UNWIND_UNKNOWN,
    UNWIND_OUTERMOST,
    UNWIND_FROM_STACK_POINTER,
    UNWIND_FROM_FRAME_POINTER,
};

/* The caller's stack pointer is a register plus `offset`, and the return address lies below it. */
struct unwind_rule {
    int32_t offset;
    int16_t frame_pointer_at; /* from the caller's stack pointer; 0: it is still in its register */
    uint8_t kind;
};

/* Returns the rule for the frame that a call in this module returns to. */
struct unwind_rule unwind_rule_find(const struct dl_phdr_info *module, uintptr_t return_address);
