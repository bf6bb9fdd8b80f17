/* A keeper is the client or the process that a tied ticket lasts as long as.
 *
 *   client    1 | 0 | id:42
 *   process   1 | 1 | start:20 | pid:22        as the daemon sees them
 *
 * It lies in the slot's deadline (deadline.h), where its top bit makes it a time that never comes.
 * So a tied ticket is claimed like any other, also by a library that knows nothing of keepers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KEEPER_MARK (UINT64_C(1) << 43)
#define KEEPER_PROCESS (UINT64_C(1) << 42)
#define KEEPER_PID_BITS 22
#define NO_KEEPER 0

#define KEEPER_CHECK_MS 250 /* how often the daemon looks whether a ticket's keeper is there */

static inline bool keeper_is_valid(uint64_t keeper)
{
    return keeper / KEEPER_MARK == 1;
}

static inline uint64_t keeper_of_client(uint64_t id)
{
    return KEEPER_MARK | (id & (KEEPER_PROCESS - 1));
}

/* The start time tells a process from a later one with the same pid. */
static inline uint64_t keeper_of_process(uint32_t pid, uint64_t start)
{
    return KEEPER_MARK | KEEPER_PROCESS | ((start << KEEPER_PID_BITS | pid) & (KEEPER_PROCESS - 1));
}

/* Returns the client's id, or the process's pid. */
static inline uint64_t keeper_number(uint64_t keeper)
{
    return keeper &
           ((keeper & KEEPER_PROCESS ? UINT64_C(1) << KEEPER_PID_BITS : KEEPER_PROCESS) - 1);
}
