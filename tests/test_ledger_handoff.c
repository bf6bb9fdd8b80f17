/* Tickets, sharing and channels, as threads on one ledger with no daemon. It also runs under TSan,
 * and on aarch64. */
#include <sched.h>
#include <string.h>

#include "proto/channel/delivery.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/share.h"
#include "tests/support/ledger_rig.h"

#define SLOTS 256
#define MESSAGES 5000 /* from each sender: more than two laps of a ring */
#define SENDERS 2
#define READERS 3
#define DEPTH 64

/* All of it is relaxed, so that it orders nothing that the ledger should. */
struct scene {
    _Atomic uint64_t tickets[MESSAGES][READERS];
    _Atomic uint8_t arrivals[SENDERS * MESSAGES];
    struct channel_view view;
};

static struct rig *rig_with_scene(uint32_t features)
{
    struct rig *rig = rig_new(SLOTS, features);
    rig->scene = rig_memory(sizeof(struct scene));
    return rig;
}

/* A message's number is its bytes and its tag, and gives its length. */
static struct parcel compose(struct worker *worker, uint64_t number)
{
    uint64_t handle = worker_acquire(worker);
    worker_write(worker, handle, number);
    return (struct parcel){handle, number % RIG_SLOT_SIZE, .tag = number};
}

static void accept_parcel(struct worker *worker, const struct parcel *parcel)
{
    struct scene *scene = worker->rig->scene;
    expect(parcel->tag < SENDERS * MESSAGES && parcel->length == parcel->tag % RIG_SLOT_SIZE);
    expect(worker_read(worker, parcel->handle) == parcel->tag);
    atomic_fetch_add_explicit(&scene->arrivals[parcel->tag], 1, memory_order_relaxed);
    worker_release(worker, parcel->handle);
}

static void assert_arrivals(struct rig *rig, size_t messages, unsigned times)
{
    struct scene *scene = rig->scene;
    for (size_t number = 0; number < messages; number++)
        assert_int_equal(scene->arrivals[number], times);
    assert_int_equal(rig->findings, 0);
    rig_drain(rig);
}

/* ---- Tickets and sharing ---- */

static int claim_when_posted(struct worker *worker, _Atomic uint64_t *post, struct parcel *out)
{
    for (;; sched_yield()) {
        uint64_t ticket = load_relaxed(post);
        int error = ticket ? slot_claim(&worker->party, ticket, false, out) : E_INVALID;
        if (error != E_INVALID)
            return error;
    }
}

static void offer_or_claim(struct worker *worker)
{
    struct scene *scene = worker->rig->scene;
    for (uint64_t number = 0; number < MESSAGES; number++) {
        struct parcel parcel;
        if (worker->number == READERS) {
            uint64_t ticket = 0;
            parcel = compose(worker, number);
            expect(slot_offer(&worker->party, &parcel, &ticket) == 0);
            store_relaxed(&scene->tickets[number][0], ticket);
            continue;
        }
        int error = claim_when_posted(worker, &scene->tickets[number][0], &parcel);
        expect(error == 0 || error == E_STALE);
        if (!error)
            accept_parcel(worker, &parcel);
    }
}

static void one_of_racing_claims_wins(void **state)
{
    struct rig *rig = rig_with_scene(strcmp(*state, "strict") ? 0 : FEATURE_STRICT);
    rig_run(rig, READERS + 1, offer_or_claim);
    assert_arrivals(rig, MESSAGES, 1);
}

static void share_messages(struct worker *worker)
{
    struct scene *scene = worker->rig->scene;
    for (uint64_t number = 0; number < MESSAGES; number++) {
        struct parcel parcel = compose(worker, number);
        uint64_t own = 0, tickets[READERS];
        expect(slot_share_by_tickets(&worker->party, &parcel, &own, tickets, READERS) == 0);
        for (int reader = 0; reader < READERS; reader++)
            store_relaxed(&scene->tickets[number][reader], tickets[reader]);
        expect(worker_read(worker, own) == number);
        worker_release(worker, own);
    }
}

/* Each reader makes a further reference, and reads through that once its first has gone. */
static void read_messages(struct worker *worker)
{
    struct scene *scene = worker->rig->scene;
    for (uint64_t number = 0; number < MESSAGES; number++) {
        struct parcel first, further;
        expect(claim_when_posted(worker, &scene->tickets[number][worker->number], &first) == 0);
        further = first;
        expect(slot_share(&worker->party, &first, &further.handle, 1) == 0);
        worker_release(worker, first.handle);
        accept_parcel(worker, &further);
    }
}

static void share_or_read(struct worker *worker)
{
    (worker->number == READERS ? share_messages : read_messages)(worker);
}

static void a_shared_slot_lasts_until_its_last_reader(void **state)
{
    struct rig *rig = rig_with_scene(strcmp(*state, "strict") ? 0 : FEATURE_STRICT);
    rig_run(rig, READERS + 1, share_or_read);
    assert_arrivals(rig, MESSAGES, READERS);
}

/* One reference is used again and again, each time from the site that has its generation's number.
 */
static void share_or_ask_who_did(struct worker *worker)
{
    const struct ledger *ledger = &worker->rig->ledger;
    const struct record *record = &ledger->records[ledger->first_reference];
    for (uint16_t site = 1; worker->number == 0 && site < SITE_HANDED - 1; site++) {
        struct parcel parcel = compose(worker, site);
        uint64_t reference = 0;
        worker->party.site = site;
        expect(slot_share(&worker->party, &parcel, &reference, 1) == 0);
        worker_release(worker, reference);
    }
    while (worker->number > 0 && !worker->rig->finished) {
        uint64_t generation = load_relaxed(&record->parcel) >> 32;
        trace sender = slot_journey(record, generation).sender;
        expect(!sender || trace_site(sender) == generation);
    }
}

static void a_reference_never_tells_the_journey_of_its_next_use(void **state)
{
    (void)state;
    struct rig *rig = rig_with_scene(0);
    const struct ledger *ledger = &rig->ledger;
    rig_run(rig, 2, share_or_ask_who_did);
    struct journey last = slot_journey(&ledger->records[ledger->first_reference], SITE_HANDED - 2);
    assert_int_equal(last.sender, trace_make(1, SITE_HANDED - 2));
    rig_drain(rig);
}

/* ---- Channels ---- */

struct runner {
    struct courier courier;
    struct worker *worker;
};

static int party_for(struct courier *courier, uint64_t handle, bool to_hold, struct party *out)
{
    (void)handle;
    (void)to_hold;
    *out = ((struct runner *)courier)->worker->party;
    return 0;
}

static bool ring_nobody(const struct courier *courier)
{
    (void)courier;
    return true;
}

static struct rig *rig_with_channel(bool is_broadcast, enum when_full when_full)
{
    struct rig *rig = rig_with_scene(0);
    struct channel_view *view = &((struct scene *)rig->scene)->view;
    view->id = 1;
    view->is_broadcast = is_broadcast;
    view->cell_bits = channel_cell_bits(DEPTH);
    view->header = rig_memory(channel_size(view->cell_bits, is_broadcast));
    view->header->open_rings = is_broadcast ? (1 << READERS) - 1 : 1;
    for_each_ring(ring, view->header->open_rings) {
        channel_ring(view, ring)->depth = DEPTH;
        channel_ring(view, ring)->when_full = when_full;
    }
    return rig;
}

static void send_messages(struct worker *worker, struct courier *courier)
{
    for (uint64_t i = 0; i < MESSAGES; i++) {
        struct parcel parcel = compose(worker, (worker->number - READERS) * MESSAGES + i);
        int error = 0;
        while ((error = channel_send(courier, &worker->party, &parcel)) == E_TIMEOUT)
            sched_yield();
        expect(error == 0);
    }
}

static void receive_messages(struct worker *worker, struct courier *courier)
{
    uint32_t ring = courier->view->is_broadcast ? worker->number : 0;
    uint64_t next[SENDERS] = {0};
    for (bool is_over = false; !is_over; sched_yield()) {
        struct parcel parcel;
        is_over = worker->rig->finished >= SENDERS;
        while (channel_receive(courier, ring, &parcel) == 0) {
            accept_parcel(worker, &parcel);
            expect(parcel.tag >= next[parcel.tag / MESSAGES]);
            next[parcel.tag / MESSAGES] = parcel.tag + 1;
        }
    }
}

static void send_or_receive(struct worker *worker)
{
    struct scene *scene = worker->rig->scene;
    struct runner runner = {{&scene->view, party_for, ring_nobody}, worker};
    (worker->number < READERS ? receive_messages : send_messages)(worker, &runner.courier);
}

static void a_queue_delivers_once_and_in_order(void **state)
{
    (void)state;
    struct rig *rig = rig_with_channel(false, WHEN_FULL_WAIT);
    rig_run(rig, SENDERS + READERS, send_or_receive);
    assert_arrivals(rig, SENDERS * MESSAGES, 1);
}

static void a_broadcast_delivers_to_each_in_order(void **state)
{
    (void)state;
    struct rig *rig = rig_with_channel(true, WHEN_FULL_WAIT);
    rig_run(rig, SENDERS + READERS, send_or_receive);
    assert_arrivals(rig, SENDERS * MESSAGES, READERS);
}

static void what_is_not_delivered_is_counted_as_dropped(void **state)
{
    bool is_broadcast = strcmp(*state, "broadcast") == 0;
    struct rig *rig = rig_with_channel(is_broadcast, WHEN_FULL_DROP_OLDEST);
    struct scene *scene = rig->scene;
    unsigned rings = is_broadcast ? READERS : 1;
    uint64_t accounted = 0;
    rig_run(rig, SENDERS + READERS, send_or_receive);
    for (size_t number = 0; number < SENDERS * MESSAGES; number++) {
        assert_in_range(scene->arrivals[number], 0, rings);
        accounted += scene->arrivals[number];
    }
    for (uint32_t ring = 0; ring < rings; ring++)
        accounted += channel_ring(&scene->view, ring)->dropped;
    assert_int_equal(accounted, rings * SENDERS * MESSAGES);
    rig_drain(rig);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(one_of_racing_claims_wins, "plain"),
        TEST_WITH(one_of_racing_claims_wins, "strict"),
        TEST_WITH(a_shared_slot_lasts_until_its_last_reader, "plain"),
        TEST_WITH(a_shared_slot_lasts_until_its_last_reader, "strict"),
        TEST(a_reference_never_tells_the_journey_of_its_next_use),
        TEST(a_queue_delivers_once_and_in_order),
        TEST(a_broadcast_delivers_to_each_in_order),
        TEST_WITH(what_is_not_delivered_is_counted_as_dropped, "queue"),
        TEST_WITH(what_is_not_delivered_is_counted_as_dropped, "broadcast"),
    };
    return RUN_TESTS(tests, argc, argv);
}
