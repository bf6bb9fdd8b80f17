#include "tests/bench/driver/rows.h"

#define MS 1e6
#define MIB (1024.0 * 1024.0)

#define PING_PONG "shape=ping-pong processes=2 slots=16 "
#define STREAM "shape=stream processes=2 slots=256 "
#define ELASTIC                                                                       \
    "pool.max_slots=16384 pool.min_idle=256 pool.max_idle=8192 pool.idle_timeout=1s " \
    "pool.leak_after=1s"

/* clang-format off */
#define AGAINST_PEERS {                        \
    {"poold", "poold", TARGET_NONE, 0},        \
    {"DPDK", "dpdk", TARGET_AT_MOST, 2},       \
    {"iceoryx", "iceoryx", TARGET_FASTER, 25}, \
    {"Boost", "boost", TARGET_NONE, 0},        \
    {"malloc", "malloc", TARGET_NONE, 0}}
#define AGAINST_DPDK {                  \
    {"poold", "poold", TARGET_NONE, 0}, \
    {"DPDK", "dpdk", TARGET_NONE, 0}}
#define AGAINST_SMALL_POOL(target) {                              \
    {"1,000,000", "poold slots=1000000 full=99", TARGET_NONE, 0}, \
    {"4,096", "poold", target, 3}}
#define AGAINST_ECHO {                                     \
    {"poold", "poold pool.mode=brokered", TARGET_NONE, 0}, \
    {"echo", "echo", TARGET_AT_MOST, 1.5}}
#define AGAINST_BASIC {                                    \
    {"strict", "poold pool.audit=strict", TARGET_NONE, 0}, \
    {"basic", "poold pool.audit=basic", TARGET_NONE, 0}}
#define AGAINST_POLLERS {                                    \
    {"poold", "poold", TARGET_NONE, 0},                      \
    {"DPDK", "dpdk", TARGET_AT_MOST, 1.5},                   \
    {"iceoryx", "iceoryx", TARGET_FASTER, 5},                \
    {"DPDK MPMC", "dpdk many=1", TARGET_NONE, 0},            \
    {"poold spin", "poold spin_us=1000000", TARGET_NONE, 0}}
#define AGAINST_FUTEX {                      \
    {"poold", "poold", TARGET_NONE, 0},      \
    {"futex", "futex", TARGET_AT_MOST, 1.2}}
#define AGAINST_STREAMS {                     \
    {"poold", "poold", TARGET_NONE, 0},       \
    {"iceoryx", "iceoryx", TARGET_FASTER, 8}, \
    {"DPDK", "dpdk", TARGET_NONE, 0}}
#define AGAINST_ONE_BY_ONE {                        \
    {"poold", "poold", TARGET_NONE, 0},             \
    {"DPDK by 1", "dpdk hold=1", TARGET_FASTER, 1}}
#define AGAINST_PLAIN {                                         \
    {"elastic", "poold neighbours=1 " ELASTIC, TARGET_NONE, 0}, \
    {"plain", "poold neighbours=1", TARGET_AT_MOST, 1.1},       \
    {"alone", "poold", TARGET_AT_MOST, 1.1}}
#define AGAINST_MULTIPROCESSING {                    \
    {"poold", "python", TARGET_NONE, 0},             \
    {"Queue", "python by=queue", TARGET_FASTER, 50}, \
    {"new block", "python by=block", TARGET_FASTER, 5}}
#define BESIDE_MULTIPROCESSING {                  \
    {"poold", "python", TARGET_NONE, 0},          \
    {"Queue", "python by=queue", TARGET_NONE, 0}, \
    {"new block", "python by=block", TARGET_NONE, 0}}
#define PYTHON_UNDER(bound) {{"poold", "python", TARGET_UNDER, bound}}
#define PROBE_UNDER(bound) {{"poold", "probe", TARGET_UNDER, bound}}

const struct row rows[] = {
    {"direct-1", "acquire + release, holding 1",
     "hold=1", AGAINST_PEERS, .unit = UNIT_NS},
    {"direct-64", "acquire + release, holding 64",
     "hold=64", AGAINST_PEERS, .unit = UNIT_NS},
    {"direct-1x2", "acquire + release, holding 1, two processes",
     "hold=1 processes=2", AGAINST_PEERS, .two_cpus = true},
    {"direct-64x2", "acquire + release, holding 64, two processes",
     "hold=64 processes=2", AGAINST_PEERS, .two_cpus = true},

    {"million-1", "a million slots, 99% full, holding 1",
     "size=64 hold=1", AGAINST_SMALL_POOL(TARGET_AT_MOST), .unit = UNIT_NS},
    {"million-64", "a million slots, 99% full, holding 64",
     "size=64 hold=64", AGAINST_SMALL_POOL(TARGET_AT_MOST), .unit = UNIT_NS},
    {"million-1x2", "a million slots, 99% full, holding 1, two processes",
     "size=64 hold=1 processes=2", AGAINST_SMALL_POOL(TARGET_AT_MOST), .two_cpus = true},
    {"million-64x2", "a million slots, 99% full, holding 64, two processes",
     "size=64 hold=64 processes=2", AGAINST_SMALL_POOL(TARGET_AT_MOST), .two_cpus = true},

    {"brokered-apart", "one brokered request, with the server on another CPU",
     "same_cpu=0", AGAINST_ECHO, .parts = 2, .two_cpus = true},
    {"brokered-together", "one brokered request, with the server on the same CPU",
     "same_cpu=1", AGAINST_ECHO, .parts = 2},

    {"polling-64b", "one-way latency, polling, 64 B slots",
     PING_PONG "size=64", AGAINST_POLLERS, .two_cpus = true},
    {"polling-4m", "one-way latency, polling, 4 MiB slots",
     PING_PONG "size=4194304", AGAINST_POLLERS, .two_cpus = true},
    {"asleep-64b", "one-way latency, receiver asleep, 64 B slots",
     PING_PONG "sleep=1 size=64", AGAINST_FUTEX, .two_cpus = true},
    {"asleep-4m", "one-way latency, receiver asleep, 4 MiB slots",
     PING_PONG "sleep=1 size=4194304", AGAINST_FUTEX, .two_cpus = true},
    {"stream-64b", "a stream, one by one, 64 B slots",
     STREAM "size=64", AGAINST_STREAMS, .two_cpus = true},
    {"stream-4m", "a stream, one by one, 4 MiB slots",
     STREAM "size=4194304", AGAINST_STREAMS, .two_cpus = true},
    {"batches-64b", "a stream in batches of 32, 64 B slots",
     STREAM "hold=32 size=64", AGAINST_ONE_BY_ONE, .two_cpus = true},
    {"batches-4m", "a stream in batches of 32, 4 MiB slots",
     STREAM "hold=32 size=4194304", AGAINST_ONE_BY_ONE, .two_cpus = true},

    {"features", "acquire + release, holding 64, with features that it does not use",
     "hold=64", AGAINST_PLAIN, .unit = UNIT_NS},

    {"python-acquire", "acquire + release from Python",
     "shape=cycle", PYTHON_UNDER(1000), .unit = UNIT_NS},
    {"python-with", "acquire + release from Python, by `with`",
     "shape=with", PYTHON_UNDER(1000), .unit = UNIT_NS},
    {"python-frame", "passing a 1080p array between Python processes",
     "shape=frames", AGAINST_MULTIPROCESSING, .two_cpus = true},
    {"python-filled", "the same, with every byte written and read",
     "shape=frames fill=1", BESIDE_MULTIPROCESSING, .two_cpus = true},

    {"reclaim", "from killing the holder of 4,096 slots until another has them",
     "shape=reclaim", PROBE_UNDER(10 * MS), .unit = UNIT_NS},
    {"reclaim-worst", "the slowest of 15 such kills",
     "shape=reclaim-worst", PROBE_UNDER(10 * MS), .unit = UNIT_NS},
    {"connect", "connect + open, in a new process",
     "shape=connect", PROBE_UNDER(1 * MS), .unit = UNIT_NS},
    {"memory-idle", "the daemon's memory beyond pools and ledgers, idle",
     "shape=memory", PROBE_UNDER(8 * MIB), UNIT_BYTES, .max_rounds = 1},
    {"memory-pools", "the daemon's memory beyond pools and ledgers, with 1,000 pools",
     "shape=memory pools=1000 slots=16", PROBE_UNDER(8 * MIB), UNIT_BYTES, .max_rounds = 1},
    {"memory-clients", "the daemon's memory beyond pools and ledgers, with 4,000 clients",
     "shape=memory clients=4000", PROBE_UNDER(8 * MIB), UNIT_BYTES, .max_rounds = 1},
    {"idle-cpu", "the daemon's CPU while a client holds a slot of a direct pool",
     "shape=idle clients=1", PROBE_UNDER(0.1), UNIT_PERCENT, .max_rounds = 1},

    {"write-64", "acquire + write a word + release, holding 64",
     "hold=64 write=1", AGAINST_DPDK, .unit = UNIT_NS},
    {"batch-32", "acquire + release in batches of 32, for each slot",
     "shape=batch hold=32", AGAINST_DPDK, .unit = UNIT_NS},
    {"unhinted", "acquire alone, of slots that another thread released",
     "shape=unhinted hold=1024", AGAINST_DPDK, .two_cpus = true},
    {"unhinted-million", "acquire alone, of such slots among a million, 99% full",
     "shape=unhinted hold=1024 size=64", AGAINST_SMALL_POOL(TARGET_NONE), .two_cpus = true},
    {"strict-64b", "acquire + release with audit = strict, 64 B slots",
     "size=64 slots=16", AGAINST_BASIC, .unit = UNIT_NS},
    {"strict-4k", "acquire + release with audit = strict, 4 KiB slots",
     "size=4096 slots=16", AGAINST_BASIC, .unit = UNIT_NS},
    {"strict-1m", "acquire + release with audit = strict, 1 MiB slots",
     "size=1048576 slots=16", AGAINST_BASIC, .unit = UNIT_NS},
};
/* clang-format on */

const size_t row_count = sizeof(rows) / sizeof(*rows);

size_t row_contender_count(const struct row *row)
{
    size_t count = 0;
    while (count < ROW_CONTENDERS && row->contenders[count].label)
        count++;
    return count;
}
