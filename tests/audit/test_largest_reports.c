/* Tests that the library can read the deepest and the largest reports that clients can cause. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/ledger/journal.h"
#include "tests/support/users.h"

static void hold_a_claimed_slot(struct user user)
{
    poold_slot slot = frames_take(user, 0);
    poold_handle ticket;
    assert_ok(poold_offer(user.client, slot.handle, 1, &ticket));
    assert_ok(poold_claim(user.client, ticket, &slot));
}

/* The event lists holders, which name who acquired and who sent, who have stacks. */
static void exhaust_and_read(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "user");
    poold_slot none;
    hold_a_claimed_slot(user);
    assert_error(poold_acquire(user.pool, &none, 0), POOLD_E_EXHAUSTED);
    for (int round = 0; round < 2; round++) {
        json_t *page;
        assert_ok(report_try(user.client, "audit", NULL, &page));
        json_t *holder = value_find(value_only(value_array(page, "events")), "holders.0");
        assert_true(value_length(holder, "stack") > 0);
        assert_contains(value_text(holder, "sent.site"), "test_largest_reports.c:");
        assert_absent(holder, "sent.stack");
        child_post(parent, 0);
        child_take(parent);
    }
    assert_ok(poold_release_all(user.client, NULL, NULL));
    poold_disconnect(user.client);
}

static void an_exhaustion_in_a_strict_pool_can_be_read(void **who)
{
    char *config = frames_config("brokered", 1, "audit = strict\n" SHARED_LISTS);
    bool is_admin = strcmp(*who, "administrator") == 0;
    struct daemon *daemon =
        is_admin ? daemon_start_supervised("%s", config) : users_daemon_supervised(config);
    struct child *child = is_admin ? child_start(exhaust_and_read, daemon)
                                   : account_start(WRITER, exhaust_and_read, daemon);
    for (int round = 0; round < 2; round++) {
        child_take(child);
        assert_contains(CTL_TEXT(daemon, "audit"), "no free slot");
        daemon_restart(daemon, SIGKILL);
        child_post(child, 0);
    }
    child_join(child);
    daemon_stop(daemon);
}

static uint16_t add_site(struct journal *journal, const struct site *site)
{
    uint16_t id = (uint16_t)(atomic_load(&journal->sites_used) + 1);
    journal_publish_site(journal, id, id * sizeof(union site_buffer), site);
    return id;
}

/* Writes a site with the most frames, and with text that grows fourfold when it is cleaned. */
static uint16_t add_largest_site(struct journal *journal, uint32_t line)
{
    char text[LIMIT_SITE_FILE + 1] = "";
    uint64_t frames[SITE_FRAMES];
    union site_buffer buffer;
    memset(text, 1, LIMIT_SITE_FILE);
    site_build(&buffer, text, 0, text, NULL, 0);
    uint64_t module = add_site(journal, &buffer.site);
    for (size_t i = 0; i < SITE_FRAMES; i++)
        frames[i] = module << FRAME_MODULE_SHIFT | i;
    site_build(&buffer, text, line, text, frames, SITE_FRAMES);
    return add_site(journal, &buffer.site);
}

static void the_largest_stacks_leave_why_readable(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 50, "");
    struct wire *wire = wire_connect(daemon->socket);
    wire_call(wire, "hello", args("{'version':1,'journal':%d}", LAYOUT_VERSION));
    int fd = wire_take_fd(wire);
    struct journal *journal =
        mmap(NULL, sizeof *journal, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(journal != MAP_FAILED && close(fd) == 0);
    wire_call(wire, "open", frames_named());
    for (uint32_t line = 1; line <= 50; line++) {
        json_t *held = wire_call(
            wire, "acquire", args("{'pool':'frames','site':%d}", add_largest_site(journal, line)));
        int site = add_largest_site(journal, line);
        json_t *offered = wire_call(wire, "offer",
                                    value_of("{s:o,s:i,s:i}", "handle",
                                             wire_handle(value_int(held, "slots.0.handle")),
                                             "length", 1, "site", site));
        wire_call(wire, "claim",
                  value_of("{s:o,s:i}", "ticket", wire_handle(value_int(offered, "ticket")), "site",
                           site));
    }
    json_t *for_ever =
        args("{'pool':'frames','timeout_ms':-1,'site':%d}", add_largest_site(journal, 1));
    for (int i = 0; i < 200; i++)
        wire_request(wire, "acquire", for_ever);
    wire_call(wire, "ping", NULL);

    json_t *why = report(daemon, "why", frames_named());
    assert_length_at(why, "holders", 50);
    assert_length_at(why, "waiting", 200);
    assert_true(value_length(why, "holders.49.sent.stack") > 0);
    munmap(journal, sizeof *journal);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(an_exhaustion_in_a_strict_pool_can_be_read, "administrator"),
        TEST_WITH(an_exhaustion_in_a_strict_pool_can_be_read, "user"),
        TEST(the_largest_stacks_leave_why_readable),
    };
    return RUN_TESTS(tests, argc, argv);
}
