/* Fuzzes recovery from damage. The daemon is killed with a stored state (see ledger_fixture.h), and
 * the script writes over two ledgers and four channels, which it numbers from 0:
 *
 *   word POOL INDEX STATE OWNER GENERATION   a state word; from 40 on, INDEX means the references
 *   record POOL INDEX FIELD VALUE            64 bits of a record; likewise cold_record
 *   counters POOL INDEX FIELD VALUE          64 bits of a template's counters
 *   header POOL FIELD VALUE                  32 bits of the header, the markers or the due times
 *   fill POOL OFFSET SIZE BYTE               any range of the ledger
 *   cache FIELD VALUE                        64 bits of the gate of pool 0's cache; likewise batch
 *   cell INDEX FIELD VALUE                   of a slot's cell there; 3 is its verdict, 4
 * is_in_batch circuit CIRCUIT FIELD VALUE              64 bits before its ways; circuit 1 goes both
 * ways way CIRCUIT WAY FIELD VALUE              its two words, its two verdicts, or its ring entry
 * CIRCUIT WAY NUMBER FIELD VALUE     its handle, its length, its tag, or its evidence channel
 * CHANNEL FIELD VALUE              32 bits of its header ring CHANNEL RING FIELD VALUE 64 bits of a
 * ring; the cells start at 48 restart, leave, wait MS, work            steps of the recovery, to
 * put damage in between
 *
 * A VALUE of @N is the Nth handle given out. After the script the daemon must start, reclaim,
 * sweep, serve and report, and leave the bystander's pool as it was. */
#include <string.h>

#include "proto/ledger/cache.h"
#include "proto/ledger/circuit.h"
#include "proto/wire/reader.h"
#include "tests/fuzz/harness/ledger_fixture.h"
#include "tests/fuzz/harness/raw_client.h"

static bool is_down;

static struct ledger *ledger_of(struct line *line)
{
    return &fixture.ledgers[line_number(line) % 2];
}

static uint32_t index_of(struct line *line, const struct ledger *ledger)
{
    uint32_t index = (uint32_t)(line_number(line) % (FIXTURE_RESERVE + ledger->reference_count));
    return index < FIXTURE_RESERVE ? index : index - FIXTURE_RESERVE + ledger->first_reference;
}

struct field {
    void *at;
    size_t width;
};
#define FIELD(name) ((struct field){&(name), sizeof(name)})

/* Reads VALUE from the line, and stores it. */
static void set_field(struct line *line, struct field field)
{
    const char *word = line_word(line);
    uint64_t value = strtoull(word + (*word == '@'), NULL, 0);
    if (*word == '@')
        value = fixture.handles[value % fixture.handle_count];
    memcpy(field.at, &value, field.width);
}

/* Reads FIELD and VALUE from the line, and stores the value in that field of `memory`. */
static void overwrite(struct line *line, void *memory, size_t size, size_t width)
{
    size_t field = line_number(line) % (size / width);
    set_field(line, (struct field){(char *)memory + field * width, width});
}

static void do_word(struct line *line)
{
    struct ledger *ledger = ledger_of(line);
    struct record *record = &ledger->records[index_of(line, ledger)];
    unsigned state = (uint8_t)line_number(line);
    uint64_t word = owner_and_state((uint16_t)line_number(line), state);
    record->word = word | line_number(line) << WORD_GENERATION_SHIFT;
}

static void do_record(struct line *line)
{
    struct ledger *ledger = ledger_of(line);
    overwrite(line, &ledger->records[index_of(line, ledger)], sizeof(struct record), 8);
}

static void do_cold_record(struct line *line)
{
    struct ledger *ledger = ledger_of(line);
    overwrite(line, &ledger->cold_records[index_of(line, ledger)], sizeof(struct cold_record), 8);
}

static void do_counters(struct line *line)
{
    struct ledger *ledger = ledger_of(line);
    overwrite(line, &ledger->template_counters[line_number(line) % 4],
              sizeof(struct template_counters), 8);
}

static void do_header(struct line *line)
{
    struct ledger *ledger = ledger_of(line);
    overwrite(line, ledger->header, (size_t)((char *)ledger->records - (char *)ledger->header), 4);
}

static void do_fill(struct line *line)
{
    struct ledger *ledger = ledger_of(line);
    size_t whole = ledger_size(FIXTURE_RESERVE), from = line_number(line) % whole;
    size_t size = line_number(line);
    memset((char *)ledger->header + from, (uint8_t)line_number(line),
           size < whole - from ? size : whole - from);
}

static void do_cache(struct line *line)
{
    struct cache *cache = fixture.ledgers[0].caches;
    overwrite(line, &cache->gate, sizeof cache->gate, 8);
}

static void do_batch(struct line *line)
{
    overwrite(line, &fixture.ledgers[0].caches->batch_acquired, 3 * sizeof(uint64_t), 8);
}

static void do_cell(struct line *line)
{
    struct cache *cache = fixture.ledgers[0].caches;
    size_t at = line_number(line) % CACHE_CELLS;
    const struct field fields[] = {FIELD(cache->acquired[at]), FIELD(cache->acquired_before[at]),
                                   FIELD(cache->released[at]), FIELD(cache->verdicts[at]),
                                   FIELD(cache->is_in_batch[at])};
    set_field(line, fields[line_number(line) % COUNT_OF(fields)]);
}

static void do_circuit(struct line *line)
{
    struct circuit *circuit = &fixture.ledgers[0].circuits[line_number(line) % 2];
    overwrite(line, circuit, offsetof(struct circuit, moves) + sizeof circuit->moves, 8);
}

static struct circuit_way *way_of(struct line *line)
{
    struct circuit *circuit = &fixture.ledgers[0].circuits[line_number(line) % 2];
    return &circuit->ways[line_number(line) % WAYS];
}

static void do_way(struct line *line)
{
    struct circuit_way *way = way_of(line);
    const struct field fields[] = {FIELD(way->sender_word),    FIELD(way->receiver_word),
                                   FIELD(way->sender_verdict), FIELD(way->receiver_verdict),
                                   FIELD(way->first_route),    FIELD(way->cell_mask),
                                   FIELD(way->ring_tail),      FIELD(way->ring_skipped)};
    set_field(line, fields[line_number(line) % COUNT_OF(fields)]);
}

static void do_entry(struct line *line)
{
    struct circuit_way *way = way_of(line);
    size_t at = line_number(line) % 8;
    const struct field fields[] = {FIELD(way->entries[at].handle), FIELD(way->entries[at].length),
                                   FIELD(way->tags[at]),           FIELD(way->acquired[at]),
                                   FIELD(way->sent[at]),           FIELD(way->received[at]),
                                   FIELD(way->released[at]),       FIELD(way->retaken[at])};
    set_field(line, fields[line_number(line) % COUNT_OF(fields)]);
}

static void do_channel(struct line *line)
{
    struct channel_header *header = fixture.views[line_number(line) % FIXTURE_CHANNELS].header;
    overwrite(line, header, sizeof *header, 4);
}

static void do_ring(struct line *line)
{
    size_t which = line_number(line) % FIXTURE_CHANNELS;
    const struct channel_view *view = &fixture.views[which];
    uint32_t ring =
        (uint32_t)(line_number(line) % (which == FIXTURE_BROADCAST ? LIMIT_SUBSCRIBERS : 1));
    overwrite(line, channel_ring(view, ring),
              sizeof(struct ring_header) + (sizeof(uint64_t) << view->cell_bits), 8);
}

static void ensure_started(void)
{
    if (is_down)
        daemon_start();
    is_down = false;
}

static void do_restart(struct line *line)
{
    if (!is_down)
        daemon_kill();
    is_down = true;
    ensure_started();
}

static void do_leave(struct line *line)
{
    poold_client **client = &fixture.clients[!fixture.clients[0]];
    poold_disconnect(*client);
    *client = NULL;
}

static void do_wait(struct line *line)
{
    ensure_started();
    daemon_advance_clock((int64_t)(line_number(line) % 100000));
}

static void do_work(struct line *line)
{
    static const char *const requests[] = {
        "hello version=1",
        "open pool=d",
        "open pool=s",
        "channel_open channel=queue role=recv",
        "recv endpoint=$endpoint0 count=4",
        "release handles=[ $handle0 $handle1 ]",
        "channel_open channel=all role=send",
        "acquire pool=d count=24",
        "send endpoint=$endpoint0 handle=$handle0",
        "channel_open channel=back role=recv",
        "recv endpoint=$endpoint0 count=4",
        "acquire template=whole",
        "acquire pool=s",
        "inspect handle=$handle0",
        "release_all",
    };
    struct raw_client client = {0};
    ensure_started();
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        raw_client_call(&client, requests[i]);
    raw_client_exit(&client);
}

static void report(struct raw_client *client)
{
    static const char *const reports[] = {"check",    "stats",        "leaks",      "clients",
                                          "channels", "slots pool=d", "why pool=s", "audit"};
    struct failure failure = {0};
    for (size_t i = 0; i < COUNT_OF(reports); i++)
        expect(raw_client_call(client, reports[i]), "\"%s\" has failed", reports[i]);
    expect(
        get_bool(reader_of(raw_client_call(client, "check pool=other"), "result", &failure), "ok"),
        "another pool's ledger is damaged");
}

static void recover(void)
{
    struct raw_client admin = {0};
    ensure_started();
    report(&admin);
    do_leave(NULL);
    daemon_advance_clock(300);
    do_work(NULL);
    daemon_advance_clock(3000);
    do_leave(NULL);
    daemon_advance_clock(3000);
    raw_client_call(&admin, "purge channel=queue");
    raw_client_call(&admin, "purge channel=out");
    raw_client_call(&admin, "reclaim pool=s force");
    raw_client_call(&admin, "shrink pool=d to=0");
    report(&admin);
    raw_client_exit(&admin);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
#define COMMAND(name)    \
    {                    \
#name, do_##name \
    }
    static const struct command commands[] = {
        COMMAND(word),  COMMAND(record),  COMMAND(cold_record), COMMAND(counters), COMMAND(header),
        COMMAND(fill),  COMMAND(channel), COMMAND(ring),        COMMAND(restart),  COMMAND(leave),
        COMMAND(wait),  COMMAND(work),    COMMAND(cache),       COMMAND(cell),     COMMAND(circuit),
        COMMAND(batch), COMMAND(way),     COMMAND(entry),       {NULL, NULL}};
    fixture_start();
    daemon_kill();
    is_down = true;
    script_run(data, size, commands);
    recover();
    fixture_check_bystander();
    daemon_end();
    return 0;
}
