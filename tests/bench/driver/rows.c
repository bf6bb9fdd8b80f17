#include "tests/bench/driver/rows.h"

#define MS 1e6
#define MIB (1024.0 * 1024.0)
#define LINEAR 10
#define FEW_ROUNDS 5

#define PING_PONG "shape=ping-pong processes=2 slots=16 "
#define STREAM "shape=stream processes=2 slots=256 "
#define CROWD "shape=crowd hold=64 ms=200"
#define NO_CACHES "pool.thread_caches=no"
#define TWO_THREADS "shape=crowd threads=2 barriers=1 ms=60 "
#define TRICKLE "shape=stream processes=2 slots=256 size=64 sleep=1 rate=30 barriers=1 "
#define RESTART "shape=restart supervise=1 clients=100 separate=1 held=1000 slots=101000"
#define SMALL_POOLS "size=64 slots=256 open_all=1 "
#define ELASTIC                                                                       \
    "pool.max_slots=16384 pool.min_idle=256 pool.max_idle=8192 pool.idle_timeout=1s " \
    "pool.leak_after=1s"

/* clang-format off */
#define AGAINST_PEERS {                     \
    {"poold", "poold", TARGET_NONE, 0},     \
    {"DPDK", "dpdk", TARGET_AT_MOST, 1},    \
    {"iceoryx", "iceoryx", TARGET_NONE, 0}, \
    {"Boost", "boost", TARGET_NONE, 0},     \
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
#define AGAINST_BASIC(target) {                            \
    {"strict", "poold pool.audit=strict", TARGET_NONE, 0}, \
    {"no caches", "poold " NO_CACHES, target, 50}}
#define AGAINST_NO_CACHES(target) {     \
    {"poold", "poold", TARGET_NONE, 0}, \
    {"no caches", "poold " NO_CACHES, target, FLAT}}
#define AGAINST_POLLERS {                         \
    {"poold", "poold", TARGET_NONE, 0},           \
    {"DPDK", "dpdk", TARGET_AT_MOST, 1},          \
    {"iceoryx", "iceoryx", TARGET_NONE, 0},       \
    {"DPDK MPMC", "dpdk many=1", TARGET_NONE, 0}, \
    {"poold spin", "poold spin_us=1000000", TARGET_NONE, 0}}
#define AGAINST_ONE_WAY(label, words, bound) {   \
    {label, "poold " words, TARGET_NONE, 0},     \
    {"one way", "poold", TARGET_AT_MOST, bound}, \
    {"no circuit", "poold " NO_CACHES, TARGET_AT_MOST, bound}}
#define AGAINST_FUTEX {                 \
    {"poold", "poold", TARGET_NONE, 0}, \
    {"futex", "futex", TARGET_AT_MOST, 1.2}}
#define AGAINST_STREAMS {                \
    {"poold", "poold", TARGET_NONE, 0},  \
    {"DPDK", "dpdk", TARGET_AT_MOST, 1}, \
    {"iceoryx", "iceoryx", TARGET_NONE, 0}}
#define AGAINST_ONE_BY_ONE {            \
    {"poold", "poold", TARGET_NONE, 0}, \
    {"DPDK by 1", "dpdk hold=1", TARGET_AT_MOST, 0.7}}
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
#define AGAINST_TORCH(target, bound) { \
    {"poold", "ml", TARGET_NONE, 0},   \
    {"torch", "ml by=torch", target, bound}}
#define AGAINST_OTHER_TASKS {                      \
    {"poold", "ml", TARGET_NONE, 0},               \
    {"pickle", "ml by=pickle", TARGET_FASTER, 20}, \
    {"old block", "ml by=block", TARGET_AT_MOST, 1}}
#define AGAINST_INLINED_POOL {          \
    {"poold", "poold", TARGET_NONE, 0}, \
    {"DPDK", "dpdk", TARGET_AT_MOST, 1.5}}
#define AGAINST_BULK_AND_SINGLE {             \
    {"poold", "poold", TARGET_NONE, 0},       \
    {"DPDK bulk", "dpdk", TARGET_AT_MOST, 3}, \
    {"DPDK by 1", "dpdk shape=cycle", TARGET_NONE, 0}}
#define AGAINST_TWO(workers) {                                             \
    {"poold, 8", "poold " workers "=8", TARGET_NONE, 0},                   \
    {"no caches", "poold " workers "=8 " NO_CACHES, TARGET_AT_MOST, FLAT}, \
    {"poold, 2", "poold " workers "=2", TARGET_NONE, 0},                   \
    {"DPDK, 8", "dpdk " workers "=8", TARGET_NONE, 0}}
#define AGAINST_PRESENT {                     \
    {"away", "poold away=1", TARGET_NONE, 0}, \
    {"there", "poold", TARGET_AT_MOST, FLAT}}
#define AGAINST_ONE_IDLE_CLIENT(program) {              \
    {"2,000", program " clients=2000", TARGET_NONE, 0}, \
    {"1", program " clients=1", TARGET_AT_MOST, 1.5}}
#define TENFOLD_SLOTS(program, bound) {                 \
    {"40,960", program " slots=40960", TARGET_NONE, 0}, \
    {"4,096", program " slots=4096", TARGET_AT_MOST, bound}}
#define TENFOLD_HELD_SLOTS {                                              \
    {"40,960", "probe slots=40960 clients=1 held=20480", TARGET_NONE, 0}, \
    {"4,096", "probe slots=4096 clients=1 held=2048", TARGET_AT_MOST, LINEAR}}
#define TENFOLD_POOLS(program, bound) {               \
    {"1,000", program " pools=1000", TARGET_NONE, 0}, \
    {"100", program " pools=100", TARGET_AT_MOST, bound}}
/* 4,096 slots are left beside those of the idle clients. */
#define TENFOLD_CLIENTS(program, bound) {                          \
    {"1,000", program " clients=1000 slots=5096", TARGET_NONE, 0}, \
    {"100", program " clients=100 slots=4196", TARGET_AT_MOST, bound}}
#define BESIDE_PEERS {                      \
    {"poold", "poold", TARGET_NONE, 0},     \
    {"DPDK", "dpdk", TARGET_NONE, 0},       \
    {"iceoryx", "iceoryx", TARGET_NONE, 0}, \
    {"Boost", "boost", TARGET_NONE, 0},     \
    {"malloc", "malloc", TARGET_NONE, 0}}
#define BESIDE_POLLERS {                \
    {"poold", "poold", TARGET_NONE, 0}, \
    {"DPDK", "dpdk", TARGET_NONE, 0},   \
    {"iceoryx", "iceoryx", TARGET_NONE, 0}}
#define BESIDE_FUTEX {                  \
    {"poold", "poold", TARGET_NONE, 0}, \
    {"futex", "futex", TARGET_NONE, 0}}
#define PYTHON_UNDER(bound) {{"poold", "python", TARGET_UNDER, bound}}
#define PROBE_UNDER(bound) {{"poold", "probe", TARGET_UNDER, bound}}

const struct row rows[] = {
    {"direct-1", "acquire + release, holding 1",
     "hold=1", AGAINST_PEERS,
     .headline = "acquire + release, holding 1"},
    {"direct-64", "acquire + release, holding 64",
     "hold=64", AGAINST_PEERS,
     .headline = "acquire + release, holding 64"},
    {"direct-1x2", "acquire + release, holding 1, two processes",
     "hold=1 processes=2", AGAINST_PEERS, .two_cpus = true,
     .headline = "two processes, holding 1"},
    {"direct-64x2", "acquire + release, holding 64, two processes",
     "hold=64 processes=2", AGAINST_PEERS, .two_cpus = true,
     .headline = "two processes, holding 64"},
    {"exported-1", "acquire + release through the `_at` functions, holding 1",
     "exported=1 hold=1", AGAINST_INLINED_POOL,
     .headline = "not inlined, holding 1"},
    {"exported-64", "acquire + release through the `_at` functions, holding 64",
     "exported=1 hold=64", AGAINST_INLINED_POOL,
     .headline = "not inlined, holding 64"},
    {"batch-32", "acquire + release in batches of 32, for each slot",
     "shape=batch hold=32", AGAINST_BULK_AND_SINGLE,
     .headline = "batches of 32, for each slot"},

    {"crowd-threads", "the time between acquire + release pairs, of 8 threads together",
     CROWD, AGAINST_TWO("threads"), .two_cpus = true},
    {"crowd-processes", "the time between acquire + release pairs, of 8 processes together",
     CROWD, AGAINST_TWO("processes"), .two_cpus = true},

    {"rival-gifts-100", "two threads, which release each other's slot every 100 pairs",
     TWO_THREADS "hold=4 every=100", AGAINST_NO_CACHES(TARGET_AT_MOST), .two_cpus = true},
    {"rival-gifts-5k", "the same, every 5,000 pairs",
     TWO_THREADS "hold=4 every=5000", AGAINST_NO_CACHES(TARGET_AT_MOST), .two_cpus = true},
    {"rival-gifts-200k", "the same, every 200,000 pairs",
     TWO_THREADS "hold=4 every=200000", AGAINST_NO_CACHES(TARGET_AT_MOST), .two_cpus = true},
    {"rival-tight", "two threads that hold 64 each, in a pool of 128",
     TWO_THREADS "hold=64 slots=128", AGAINST_NO_CACHES(TARGET_AT_MOST), .two_cpus = true},
    {"rival-bursts", "two threads that hold 32, and 96 every 5,000 pairs, in a pool of 128",
     TWO_THREADS "hold=32 burst=96 every=5000 slots=128", AGAINST_NO_CACHES(TARGET_AT_MOST),
     .two_cpus = true},
    {"rival-crowd", "8 threads that hold 32, and 96 every 5,000 pairs, in a pool of 320",
     CROWD " threads=8 barriers=1 hold=32 burst=96 every=5000 slots=320",
     AGAINST_NO_CACHES(TARGET_AT_MOST), .two_cpus = true},
    {"rival-top", "acquire + release, holding 64, while `poolctl top` looks ten times a second",
     "hold=64 top=1 barriers=1 ms=300", AGAINST_NO_CACHES(TARGET_AT_MOST), .two_cpus = true},
    {"rival-evicted", "a thread's slowest acquire + release while it is evicted",
     "shape=evicted hold=64 barriers=1", AGAINST_NO_CACHES(TARGET_NONE), .two_cpus = true,
     .own_build_only = true},
    {"trickle-send", "acquire + send, at 30 messages a second",
     TRICKLE "ms=300", AGAINST_NO_CACHES(TARGET_AT_MOST), .two_cpus = true},
    {"trickle-barriers", "the barriers in 3 s of that stream",
     TRICKLE "ms=3000 figure=barriers", {{"poold", "poold", TARGET_UNDER, 1}}, UNIT_COUNT,
     .two_cpus = true, .own_build_only = true, .few_rounds = 1},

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
     PING_PONG "size=64", AGAINST_POLLERS, .two_cpus = true,
     .headline = "one-way latency, polling"},
    {"polling-4m", "one-way latency, polling, 4 MiB slots",
     PING_PONG "size=4194304", AGAINST_POLLERS, .two_cpus = true},
    {"call-polling", "a request and its reply in the same slot, polling, against one hand-off",
     PING_PONG "size=64", AGAINST_ONE_WAY("call", "calls=1", 2.5), .two_cpus = true,
     .own_build_only = true},
    {"header-32b", "one-way latency, polling, with a header of 32 B",
     PING_PONG "size=64", AGAINST_ONE_WAY("header", "header=32", 1.25), .two_cpus = true,
     .own_build_only = true},
    {"header-256b", "one-way latency, polling, with a header of 256 B",
     PING_PONG "size=64", AGAINST_ONE_WAY("header", "header=256", 1.25), .two_cpus = true,
     .own_build_only = true},
    {"asleep-64b", "one-way latency, receiver asleep, 64 B slots",
     PING_PONG "sleep=1 size=64", AGAINST_FUTEX, .two_cpus = true},
    {"asleep-4m", "one-way latency, receiver asleep, 4 MiB slots",
     PING_PONG "sleep=1 size=4194304", AGAINST_FUTEX, .two_cpus = true},
    {"stream-64b", "a stream, one by one, 64 B slots",
     STREAM "size=64", AGAINST_STREAMS, .two_cpus = true,
     .headline = "a stream, one by one"},
    {"stream-4m", "a stream, one by one, 4 MiB slots",
     STREAM "size=4194304", AGAINST_STREAMS, .two_cpus = true},
    {"batches-64b", "a stream in batches of 32, 64 B slots",
     STREAM "hold=32 size=64", AGAINST_ONE_BY_ONE, .two_cpus = true,
     .headline = "a stream in batches"},
    {"batches-4m", "a stream in batches of 32, 4 MiB slots",
     STREAM "hold=32 size=4194304", AGAINST_ONE_BY_ONE, .two_cpus = true},

    {"tail-direct", "each acquire + release, timed by itself",
     "tail=1 hold=1", BESIDE_PEERS, .unit = UNIT_NS},
    {"tail-batch", "each acquire + release of a whole batch of 32, timed by itself",
     "tail=1 shape=batch hold=32", AGAINST_DPDK, .unit = UNIT_NS},
    {"tail-polling", "each round trip (two hand-offs), polling, timed by itself",
     PING_PONG "tail=1 size=64", BESIDE_POLLERS, .two_cpus = true},
    {"tail-asleep", "each round trip (two hand-offs), receiver asleep, timed by itself",
     PING_PONG "tail=1 sleep=1 size=64", BESIDE_FUTEX, .two_cpus = true},

    {"restart-brokered", "from killing the daemon until an old client's acquire is answered",
     RESTART " pool.mode=brokered", PROBE_UNDER(100 * MS), .few_rounds = FEW_ROUNDS},
    {"restart-direct", "from killing the daemon until a new client has connected and acquired",
     RESTART, PROBE_UNDER(100 * MS), .few_rounds = FEW_ROUNDS},
    {"restart-away", "acquire + release, holding 64, while the daemon is dead",
     "supervise=1 hold=64", AGAINST_PRESENT, .unit = UNIT_NS},

    {"idlers-brokered", "one brokered request, beside 2,000 idle clients of the pool",
     "pool.mode=brokered ms=250", AGAINST_ONE_IDLE_CLIENT("poold"), .parts = 2,
     .few_rounds = FEW_ROUNDS},
    {"idlers-direct", "one ping, beside 2,000 idle clients of a direct pool",
     "shape=ping ms=250", AGAINST_ONE_IDLE_CLIENT("probe"), .few_rounds = FEW_ROUNDS},

    {"fair-flood", "the slowest ping, while a client floods 2,048 pools' settings and leaves",
     "shape=ping-flood pools=2048 size=64 slots=1 ms=250", PROBE_UNDER(50 * MS),
     .few_rounds = FEW_ROUNDS},
    {"fair-kills", "the slowest ping, while 9,000 clients are killed at once",
     "shape=ping-kills size=64 slots=9000", PROBE_UNDER(50 * MS), .few_rounds = 1},

    {"tenfold-direct-slots", "acquire + release, with ten times the slots",
     "hold=64 full=50", TENFOLD_SLOTS("poold", FLAT), .unit = UNIT_NS},
    {"tenfold-direct-pools", "acquire + release, with ten times the pools",
     SMALL_POOLS "hold=64", TENFOLD_POOLS("poold", FLAT), .unit = UNIT_NS},
    {"tenfold-direct-clients", "acquire + release, with ten times the clients",
     "hold=64", TENFOLD_CLIENTS("poold", FLAT), .unit = UNIT_NS},
    {"tenfold-brokered-slots", "one brokered request, with ten times the slots",
     "pool.mode=brokered full=50", TENFOLD_SLOTS("poold", FLAT),
     .parts = 2, .few_rounds = FEW_ROUNDS},
    {"tenfold-brokered-pools", "one brokered request, with ten times the pools",
     SMALL_POOLS "pool.mode=brokered", TENFOLD_POOLS("poold", FLAT),
     .parts = 2, .few_rounds = FEW_ROUNDS},
    {"tenfold-brokered-clients", "one brokered request, with ten times the clients",
     "pool.mode=brokered", TENFOLD_CLIENTS("poold", FLAT),
     .parts = 2, .few_rounds = FEW_ROUNDS},
    {"tenfold-connect-clients", "connect + open, with ten times the clients",
     "shape=connect", TENFOLD_CLIENTS("probe", FLAT), .few_rounds = 3},
    {"tenfold-reclaim-slots", "reclaiming a whole pool, with ten times the slots",
     "shape=reclaim", TENFOLD_SLOTS("probe", LINEAR), .few_rounds = 3},
    {"tenfold-reclaim-pools", "reclaiming a whole pool, with ten times the pools",
     SMALL_POOLS "shape=reclaim", TENFOLD_POOLS("probe", LINEAR), .few_rounds = 3},
    {"tenfold-reclaim-clients", "reclaiming a whole pool, with ten times the clients",
     "shape=reclaim", TENFOLD_CLIENTS("probe", LINEAR), .few_rounds = 3},
    {"tenfold-stats-slots", "a stats request, with ten times the slots",
     "shape=stats", TENFOLD_HELD_SLOTS, .few_rounds = 3},
    {"tenfold-stats-pools", "a stats request, with ten times the pools",
     SMALL_POOLS "shape=stats", TENFOLD_POOLS("probe", LINEAR), .few_rounds = 3},
    {"tenfold-stats-clients", "a stats request, with ten times the clients",
     "shape=stats", TENFOLD_CLIENTS("probe", LINEAR), .few_rounds = 3},

    {"features", "acquire + release, holding 64, with features that it does not use",
     "hold=64", AGAINST_PLAIN, .unit = UNIT_NS},

    {"python-acquire", "acquire + release from Python",
     "shape=cycle", PYTHON_UNDER(1000), .unit = UNIT_NS},
    {"python-with", "acquire + release from Python, by `with`",
     "shape=with", PYTHON_UNDER(1000), .unit = UNIT_NS},
    {"python-local", "starting a private daemon from Python, and connecting",
     "shape=local", PYTHON_UNDER(100 * MS), .unit = UNIT_NS},
    {"python-frame", "passing a 1080p array between Python processes",
     "shape=frames", AGAINST_MULTIPROCESSING, .two_cpus = true},
    {"python-filled", "the same, with every byte written and read",
     "shape=frames fill=1", BESIDE_MULTIPROCESSING, .two_cpus = true},

    {"loader-cpu", "CPU for each 64x3x224x224 float32 batch, with 2 workers and the daemon",
     "shape=images", AGAINST_TORCH(TARGET_FASTER, 5), .two_cpus = true, .few_rounds = FEW_ROUNDS},
    {"loader-rate", "the time between such batches",
     "shape=images figure=wall", AGAINST_TORCH(TARGET_FASTER, 4), .two_cpus = true,
     .few_rounds = FEW_ROUNDS},
    {"loader-epochs", "CPU for each such batch, with new workers for each epoch of 30",
     "shape=images epoch=30", AGAINST_TORCH(TARGET_FASTER, 5), .two_cpus = true, .few_rounds = 3},
    {"loader-augmented", "the time between batches that are cropped, flipped and normalized",
     "shape=augmented figure=wall", AGAINST_TORCH(TARGET_FASTER, 1.4), .two_cpus = true,
     .few_rounds = 3},
    {"loader-tiny", "the time between 8x16 batches",
     "shape=tiny figure=wall", AGAINST_TORCH(TARGET_AT_MOST, 1), .two_cpus = true, .few_rounds = 3},
    {"ref-task", "CPU for each executor task on 32 MiB, with the workers and the daemon",
     "shape=task", AGAINST_OTHER_TASKS, .two_cpus = true},

    {"reclaim", "from killing the holder of 4,096 slots until another has them",
     "shape=reclaim", PROBE_UNDER(10 * MS), .unit = UNIT_NS},
    {"reclaim-worst", "the slowest of 15 such kills",
     "shape=reclaim-worst", PROBE_UNDER(10 * MS), .unit = UNIT_NS},
    {"no-server", "from killing a server that holds a request until its caller knows",
     "shape=no-server", PROBE_UNDER(20 * MS), .unit = UNIT_NS, .own_build_only = true},
    {"no-server-worst", "the slowest of 15 such kills",
     "shape=no-server-worst", PROBE_UNDER(20 * MS), .unit = UNIT_NS, .own_build_only = true},
    {"connect", "connect + open, in a new process",
     "shape=connect", PROBE_UNDER(1 * MS), .unit = UNIT_NS},
    {"connect-kept", "the same, to a daemon that has an fd store",
     "shape=connect supervise=1", PROBE_UNDER(1 * MS), .unit = UNIT_NS},
    {"memory-idle", "the daemon's memory beyond pools and ledgers, idle",
     "shape=memory", PROBE_UNDER(8 * MIB), UNIT_BYTES, .few_rounds = 1},
    {"memory-pools", "the daemon's memory beyond pools and ledgers, with 1,000 pools",
     "shape=memory pools=1000 slots=16", PROBE_UNDER(8 * MIB), UNIT_BYTES, .few_rounds = 1},
    {"memory-clients", "the daemon's memory beyond pools and ledgers, with 4,000 clients",
     "shape=memory clients=4000", PROBE_UNDER(8 * MIB), UNIT_BYTES, .few_rounds = 1},
    {"idle-cpu", "the daemon's CPU while a client holds a slot of a direct pool",
     "shape=idle clients=1", PROBE_UNDER(0.1), UNIT_PERCENT, .few_rounds = 1},

    {"write-64", "acquire + write a word + release, holding 64",
     "hold=64 write=1", AGAINST_DPDK, .unit = UNIT_NS},
    {"unhinted", "acquire alone, of slots that another thread released",
     "shape=unhinted hold=1024", AGAINST_DPDK, .two_cpus = true},
    {"unhinted-million", "acquire alone, of such slots among a million, 99% full",
     "shape=unhinted hold=1024 size=64", AGAINST_SMALL_POOL(TARGET_NONE), .two_cpus = true},
    {"strict-64b", "acquire + release with audit = strict, 64 B slots",
     "size=64 slots=16", AGAINST_BASIC(TARGET_AT_MOST),
     .headline = "audit = strict, against basic"},
    {"strict-4k", "acquire + release with audit = strict, 4 KiB slots",
     "size=4096 slots=16", AGAINST_BASIC(TARGET_NONE), .unit = UNIT_NS},
    {"strict-1m", "acquire + release with audit = strict, 1 MiB slots",
     "size=1048576 slots=16", AGAINST_BASIC(TARGET_NONE), .unit = UNIT_NS},
};
/* clang-format on */

const char other_build[] = "other build";
const size_t row_count = sizeof(rows) / sizeof(*rows);

size_t row_contender_count(const struct row *row)
{
    size_t count = 0;
    while (count < ROW_CONTENDERS && row->contenders[count].label)
        count++;
    return count;
}
