#include "tests/support/circuit_helpers.h"

#include "proto/channel/channel.h"
#include "tests/support/procfs.h"
#include "tests/support/testing.h"

_Atomic uint64_t *circuit_word(const char *channel)
{
    struct mapping mapping = procfs_find_mapping(text_of("poold-channel:%s", channel));
    require(mapping.start);
    return &((struct channel_header *)(void *)mapping.start)->circuit;
}
