/* Recovery from damage. The daemon is killed on a stored state (rig/stage.h), and the script writes
 * over two ledgers and two channels, which it names as 0 and 1:
 *
 *   word POOL INDEX STATE OWNER GENERATION   a state word; from 40 on, INDEX means the references
 *   record POOL INDEX FIELD VALUE            64 bits; likewise annex, and tally
 *   header POOL FIELD VALUE                  32 bits of the header, the markers or the due times
 *   fill POOL OFFSET SIZE BYTE
 *   channel CHANNEL FIELD VALUE              32 bits of its header
 *   ring CHANNEL RING FIELD VALUE            64 bits; the cells start at 48
 *   restart, leave, wait MS, work            as follow in any case, for damage in between
 *
 * A VALUE of @N is the Nth handle given out. The daemon must start, reclaim, sweep, serve and
 * report, and leave the bystander's pool as it was. */
#include <string.h>

#include "proto/wire/reader.h"
#include "tests/fuzz/harness/ledger_fixture.h"
#include "tests/fuzz/harness/raw_client.h"

static bool is_down;

static struct ledger *ledger_of(struct line *line)
{
    return &stage.ledgers[line_number(line) % 2];
}

static uint32_t index_of(struct line *line, const struct ledger *ledger)
{
    uint32_t index = (uint32_t)(line_number(line) % (STAGE_RESERVE + ledger->reference_count));
    return index < STAGE_RESERVE ? index : index - STAGE_RESERVE + ledger->first_reference;
}

/* Reads FIELD and VALUE. */
static void overwrite(struct line *line, void *memory, size_t size, size_t width)
{
    size_t field = line_number(line) % (size / width);
    const char *word = line_word(line);
    uint64_t value = strtoull(word + (*word == '@'), NULL, 0);
    if (*word == '@')
        value = stage.handles[value % stage.handle_count];
    memcpy((char *)memory + field * width, &value, width);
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

static void do_annex(struct line *line)
{
    struct ledger *ledger = ledger_of(line);
    overwrite(line, &ledger->cold_records[index_of(line, ledger)], sizeof(struct cold_record), 8);
}

static void do_tally(struct line *line)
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
    size_t whole = ledger_size(STAGE_RESERVE), from = line_number(line) % whole;
    size_t size = line_number(line);
    memset((char *)ledger->header + from, (uint8_t)line_number(line),
           size < whole - from ? size : whole - from);
}

static void do_channel(struct line *line)
{
    struct channel_header *header = stage.views[line_number(line) % 2].header;
    overwrite(line, header, sizeof *header, 4);
}

static void do_ring(struct line *line)
{
    size_t which = line_number(line) % 2;
    const struct channel_view *view = &stage.views[which];
    uint32_t ring = (uint32_t)(line_number(line) % (which ? LIMIT_SUBSCRIBERS : 1));
    overwrite(line, channel_ring(view, ring),
              sizeof(struct ring_header) + (sizeof(uint64_t) << view->cell_bits), 8);
}

static void be_up(void)
{
    if (is_down)
        host_start();
    is_down = false;
}

static void do_restart(struct line *line)
{
    if (!is_down)
        host_kill();
    is_down = true;
    be_up();
}

static void do_leave(struct line *line)
{
    poold_client **client = &stage.clients[!stage.clients[0]];
    poold_disconnect(*client);
    *client = NULL;
}

static void do_wait(struct line *line)
{
    be_up();
    host_wait((int64_t)(line_number(line) % 100000));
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
        "acquire pool=d count=20",
        "send endpoint=$endpoint0 handle=$handle0",
        "acquire template=whole",
        "acquire pool=s",
        "inspect handle=$handle0",
        "release_all",
    };
    struct peer peer = {0};
    be_up();
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        peer_call(&peer, requests[i]);
    peer_die(&peer);
}

static void report(struct peer *peer)
{
    static const char *const reports[] = {"check",    "stats",        "leaks",      "clients",
                                          "channels", "slots pool=d", "why pool=s", "audit"};
    struct failure failure = {0};
    for (size_t i = 0; i < COUNT_OF(reports); i++)
        expect(peer_call(peer, reports[i]), "\"%s\" has failed", reports[i]);
    expect(get_bool(reader_of(peer_call(peer, "check pool=other"), "result", &failure), "ok"),
           "another pool's ledger is damaged");
}

static void recover(void)
{
    struct peer admin = {0};
    be_up();
    report(&admin);
    do_leave(NULL);
    host_wait(300);
    do_work(NULL);
    host_wait(3000);
    do_leave(NULL);
    host_wait(3000);
    peer_call(&admin, "purge channel=queue");
    peer_call(&admin, "reclaim pool=s force");
    peer_call(&admin, "shrink pool=d to=0");
    report(&admin);
    peer_die(&admin);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
#define VERB(name)       \
    {                    \
#name, do_##name \
    }
    static const struct verb verbs[] = {VERB(word),    VERB(record), VERB(annex),   VERB(tally),
                                        VERB(header),  VERB(fill),   VERB(channel), VERB(ring),
                                        VERB(restart), VERB(leave),  VERB(wait),    VERB(work),
                                        {NULL, NULL}};
    stage_set();
    host_kill();
    is_down = true;
    script_run(data, size, verbs);
    recover();
    stage_check_bystander();
    host_end();
    return 0;
}
