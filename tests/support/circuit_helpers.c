#include "tests/support/circuit_helpers.h"

#include "proto/channel/circuit_delivery.h"
#include "tests/support/procfs.h"
#include "tests/support/testing.h"
#include <poolclient_inline.h>

struct channel_header *circuit_channel(const char *channel)
{
    struct mapping mapping = procfs_find_mapping(text_of("poold-channel:%s", channel));
    require(mapping.start);
    return (void *)mapping.start;
}

_Atomic uint64_t *circuit_word(const char *channel)
{
    return &circuit_channel(channel)->circuit;
}

bool circuit_goes_both_ways(void)
{
    uint64_t line = *circuit_word("line"), back = *circuit_word("back");
    return line && back && (line ^ back) == circuit_name(0, 0, WAY_BACK, 0);
}

bool circuit_is_two_way(poold_pool *pool)
{
    return poold_thread_of_(pool)->circuit.is_two_way;
}
