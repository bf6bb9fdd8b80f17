/* The fuzzed daemon serves this config, which has a small pool of each kind. */
#pragma once

#define FUZZ_CONFIG                                                                             \
    "[daemon]\nmemory_budget = 4M\naudit_log = audit.jsonl\n"                                   \
    "[pool d]\nslot_size = 64\nslots = 16\nmax_slots = 40\nreserve = 40\nleak_after = 1s\n"     \
    "offer_ttl = 2s\nidle_timeout = 2s\n"                                                       \
    "[pool s]\nslot_size = 100\nslots = 16\nreserve = 40\naudit = strict\nquarantine = 200ms\n" \
    "[pool b]\nslot_size = 4K\nslots = 4\nmax_slots = 8\nreserve = 40\nmode = brokered\n"       \
    "order = fifo\n"                                                                            \
    "[template part]\npool = s\n"                                                               \
    "[template whole]\npool = d\nparts = part\n"
