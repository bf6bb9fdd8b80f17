/* Tests tickets, sharing and channels, with threads on one ledger and no daemon. The suite also
 * runs under TSan, and on aarch64. */
#include <sched.h>
#include <string.h>

#include "proto/channel/delivery.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/share.h"
#include "tests/unit/support/ledger_fixture.h"

#define SLOTS 256
#define MESSAGES 5000 /* from each sender: more than two laps of a ring */
#define SENDERS 2
#define READERS 3
#define DEPTH 64

/* Every access to this is relaxed, so that it orders nothing that the ledger should order. */
struct shared {
    _Atomic uint64_t tickets[MESSAGES][READERS];
    _Atomic uint8_t arrivals[SENDERS * MESSAGES];
    struct channel_view view;
};

static struct ledger_fixture *fixture_with_shared(uint32_t features)
{
    struct ledger_fixture *fixture = fixture_new(SLOTS, features);
    fixture->shared = fixture_memory(sizeof(struct shared));
    return fixture;
}

/* A message's number is its bytes and its tag, and gives its length. */
static struct slot_message compose(struct worker *worker, uint64_t number)
{
    uint64_t handle = worker_acquire(worker);
    worker_write(worker, handle, number);
    return (struct slot_message){handle, number % FIXTURE_SLOT_SIZE, .tag = number};
}

static void accept_message(struct worker *worker, const struct slot_message *message)
{
    struct shared *shared = worker->fixture->shared;
    expect(message->tag < SENDERS * MESSAGES &&
           message->length == message->tag % FIXTURE_SLOT_SIZE);
    expect(worker_read(worker, message->handle) == message->tag);
    atomic_fetch_add_explicit(&shared->arrivals[message->tag], 1, memory_order_relaxed);
    worker_release(worker, message->handle);
}

static void assert_arrivals(struct ledger_fixture *fixture, size_t messages, unsigned times)
{
    struct shared *shared = fixture->shared;
    for (size_t number = 0; number < messages; number++)
        assert_int_equal(shared->arrivals[number], times);
    assert_int_equal(fixture->findings, 0);
    fixture_drain(fixture);
}

/* ---- Tickets and sharing ---- */

static int claim_when_posted(struct worker *worker, _Atomic uint64_t *post,
                             struct slot_message *out)
{
    for (;; sched_yield()) {
        uint64_t ticket = load_relaxed(post);
        int error = ticket ? slot_claim(&worker->context, ticket, false, out) : E_INVALID;
        if (error != E_INVALID)
            return error;
    }
}

static void offer_or_claim(struct worker *worker)
{
    struct shared *shared = worker->fixture->shared;
    for (uint64_t number = 0; number < MESSAGES; number++) {
        struct slot_message message;
        if (worker->number == READERS) {
            uint64_t ticket = 0;
            message = compose(worker, number);
            expect(slot_offer(&worker->context, &message, &ticket) == 0);
            store_relaxed(&shared->tickets[number][0], ticket);
            continue;
        }
        int error = claim_when_posted(worker, &shared->tickets[number][0], &message);
        expect(error == 0 || error == E_STALE);
        if (!error)
            accept_message(worker, &message);
    }
}

static void one_of_racing_claims_wins(void **state)
{
    struct ledger_fixture *fixture =
        fixture_with_shared(strcmp(*state, "strict") ? 0 : FEATURE_STRICT);
    fixture_run(fixture, READERS + 1, offer_or_claim);
    assert_arrivals(fixture, MESSAGES, 1);
}

static void share_messages(struct worker *worker)
{
    struct shared *shared = worker->fixture->shared;
    for (uint64_t number = 0; number < MESSAGES; number++) {
        struct slot_message message = compose(worker, number);
        uint64_t own = 0, tickets[READERS];
        expect(slot_share_by_tickets(&worker->context, &message, &own, tickets, READERS) == 0);
        for (int reader = 0; reader < READERS; reader++)
            store_relaxed(&shared->tickets[number][reader], tickets[reader]);
        expect(worker_read(worker, own) == number);
        worker_release(worker, own);
    }
}

/* Each reader makes a further reference, and reads through that once its first has gone. */
static void read_messages(struct worker *worker)
{
    struct shared *shared = worker->fixture->shared;
    for (uint64_t number = 0; number < MESSAGES; number++) {
        struct slot_message first, further;
        expect(claim_when_posted(worker, &shared->tickets[number][worker->number], &first) == 0);
        further = first;
        expect(slot_share(&worker->context, &first, &further.handle, 1) == 0);
        worker_release(worker, first.handle);
        accept_message(worker, &further);
    }
}

static void share_or_read(struct worker *worker)
{
    (worker->number == READERS ? share_messages : read_messages)(worker);
}

static void a_shared_slot_lasts_until_its_last_reader(void **state)
{
    struct ledger_fixture *fixture =
        fixture_with_shared(strcmp(*state, "strict") ? 0 : FEATURE_STRICT);
    fixture_run(fixture, READERS + 1, share_or_read);
    assert_arrivals(fixture, MESSAGES, READERS);
}

/* One reference is used again and again, each time from the site that has its generation's number.
 */
static void share_or_ask_who_did(struct worker *worker)
{
    const struct ledger *ledger = &worker->fixture->ledger;
    const struct record *record = &ledger->records[ledger->first_reference];
    for (uint16_t site = 1; worker->number == 0 && site < SITE_HANDED - 1; site++) {
        struct slot_message message = compose(worker, site);
        uint64_t reference = 0;
        worker->context.site = site;
        expect(slot_share(&worker->context, &message, &reference, 1) == 0);
        worker_release(worker, reference);
    }
    while (worker->number > 0 && !worker->fixture->finished) {
        uint64_t generation = load_relaxed(&record->message) >> 32;
        actor_id sender = slot_provenance(record, generation).sender;
        expect(!sender || actor_site(sender) == generation);
    }
}

static void a_reference_never_tells_the_provenance_of_its_next_use(void **state)
{
    (void)state;
    struct ledger_fixture *fixture = fixture_with_shared(0);
    const struct ledger *ledger = &fixture->ledger;
    fixture_run(fixture, 2, share_or_ask_who_did);
    struct provenance last =
        slot_provenance(&ledger->records[ledger->first_reference], SITE_HANDED - 2);
    assert_int_equal(last.sender, actor_make(1, SITE_HANDED - 2));
    fixture_drain(fixture);
}

/* ---- Channels ---- */

struct channel_user {
    struct channel_context context;
    struct worker *worker;
};

static int context_for(struct channel_context *context, uint64_t handle, bool to_hold,
                       struct ledger_context *out)
{
    (void)handle;
    (void)to_hold;
    *out = ((struct channel_user *)context)->worker->context;
    return 0;
}

static bool notify_nobody(const struct channel_context *context)
{
    (void)context;
    return true;
}

static struct ledger_fixture *fixture_with_channel(bool is_broadcast, enum when_full when_full)
{
    struct ledger_fixture *fixture = fixture_with_shared(0);
    struct channel_view *view = &((struct shared *)fixture->shared)->view;
    view->id = 1;
    view->mode = is_broadcast ? MODE_BROADCAST : MODE_QUEUE;
    view->has_all_rings = is_broadcast;
    view->cell_bits = channel_cell_bits(DEPTH);
    view->header = fixture_memory(channel_size(view));
    view->header->open_rings = is_broadcast ? (1 << READERS) - 1 : 1;
    for_each_bit(ring, view->header->open_rings) {
        channel_ring(view, ring)->depth = DEPTH;
        channel_ring(view, ring)->when_full = when_full;
    }
    return fixture;
}

static void send_messages(struct worker *worker, struct channel_context *context)
{
    for (uint64_t i = 0; i < MESSAGES; i++) {
        struct slot_message message = compose(worker, (worker->number - READERS) * MESSAGES + i);
        int error = 0;
        while ((error = channel_send(context, &worker->context, &message)) == E_TIMEOUT)
            sched_yield();
        expect(error == 0);
    }
}

static void receive_messages(struct worker *worker, struct channel_context *context)
{
    uint32_t ring = channel_is_broadcast(context->view) ? worker->number : 0;
    uint64_t next[SENDERS] = {0};
    for (bool is_over = false; !is_over; sched_yield()) {
        struct slot_message message;
        is_over = worker->fixture->finished >= SENDERS;
        while (channel_receive(context, ring, &message) == 0) {
            accept_message(worker, &message);
            expect(message.tag >= next[message.tag / MESSAGES]);
            next[message.tag / MESSAGES] = message.tag + 1;
        }
    }
}

static void send_or_receive(struct worker *worker)
{
    struct shared *shared = worker->fixture->shared;
    struct channel_user channel_user = {
        {.view = &shared->view, .context_for = context_for, .notify_daemon = notify_nobody},
        worker};
    (worker->number < READERS ? receive_messages : send_messages)(worker, &channel_user.context);
}

static void a_queue_delivers_once_and_in_order(void **state)
{
    (void)state;
    struct ledger_fixture *fixture = fixture_with_channel(false, WHEN_FULL_WAIT);
    fixture_run(fixture, SENDERS + READERS, send_or_receive);
    assert_arrivals(fixture, SENDERS * MESSAGES, 1);
}

static void a_broadcast_delivers_to_each_in_order(void **state)
{
    (void)state;
    struct ledger_fixture *fixture = fixture_with_channel(true, WHEN_FULL_WAIT);
    fixture_run(fixture, SENDERS + READERS, send_or_receive);
    assert_arrivals(fixture, SENDERS * MESSAGES, READERS);
}

static void what_is_not_delivered_is_counted_as_dropped(void **state)
{
    bool is_broadcast = strcmp(*state, "broadcast") == 0;
    struct ledger_fixture *fixture = fixture_with_channel(is_broadcast, WHEN_FULL_DROP_OLDEST);
    struct shared *shared = fixture->shared;
    unsigned rings = is_broadcast ? READERS : 1;
    uint64_t accounted = 0;
    fixture_run(fixture, SENDERS + READERS, send_or_receive);
    for (size_t number = 0; number < SENDERS * MESSAGES; number++) {
        assert_in_range(shared->arrivals[number], 0, rings);
        accounted += shared->arrivals[number];
    }
    for (uint32_t ring = 0; ring < rings; ring++)
        accounted += channel_ring(&shared->view, ring)->dropped;
    assert_int_equal(accounted, rings * SENDERS * MESSAGES);
    fixture_drain(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(one_of_racing_claims_wins, "plain"),
        TEST_WITH(one_of_racing_claims_wins, "strict"),
        TEST_WITH(a_shared_slot_lasts_until_its_last_reader, "plain"),
        TEST_WITH(a_shared_slot_lasts_until_its_last_reader, "strict"),
        TEST(a_reference_never_tells_the_provenance_of_its_next_use),
        TEST(a_queue_delivers_once_and_in_order),
        TEST(a_broadcast_delivers_to_each_in_order),
        TEST_WITH(what_is_not_delivered_is_counted_as_dropped, "queue"),
        TEST_WITH(what_is_not_delivered_is_counted_as_dropped, "broadcast"),
    };
    return RUN_TESTS(tests, argc, argv);
}
