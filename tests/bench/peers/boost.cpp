// Times Boost.Interprocess's node_allocator, whose pool the workers share in one segment.
#include <boost/interprocess/allocators/node_allocator.hpp>
#include <boost/interprocess/managed_shared_memory.hpp>
#include <boost/version.hpp>
#include <err.h>
#include <string>
#include <unistd.h>

#include "tests/bench/peers/loops.h"

namespace ipc = boost::interprocess;

struct block {
    char bytes[4096];
};
using block_allocator = ipc::node_allocator<block, ipc::managed_shared_memory::segment_manager>;

/* This is never destroyed, since a worker's exit must not take down what it shares with the
 * other. */
static block_allocator *allocator;

// allocate(1) would bypass the node pool. This one throws when the segment is full.
LOOP_INLINE void peer_acquire(poold_slot *slot, size_t /*index*/)
{
    slot->data = allocator->allocate_one().get();
}

LOOP_INLINE void peer_release(poold_slot *slot, size_t /*index*/)
{
    allocator->deallocate_one(static_cast<block *>(slot->data));
}

static void run(const job *work)
{
    loop_run(work);
}

static const char *set_up(const params *wanted)
{
    static ipc::managed_shared_memory *segment;
    if (wanted->size != sizeof(block))
        errx(2, "the node size is fixed at %zu bytes", sizeof(block));
    std::string name = "poold-bench-" + std::to_string(getpid());
    size_t bytes = 2 * sizeof(block) * static_cast<size_t>(wanted->slots);
    segment = new ipc::managed_shared_memory(ipc::create_only, name.c_str(), bytes);
    ipc::shared_memory_object::remove(name.c_str());
    allocator = new block_allocator(segment->get_segment_manager());
    return "Boost " BOOST_LIB_VERSION;
}

int main(int argc, char **argv)
{
    peer self{};
    self.set_up = set_up;
    self.run = run;
    try {
        return peer_main(&self, argc, argv);
    } catch (const std::exception &error) {
        errx(1, "%s", error.what());
    }
}
