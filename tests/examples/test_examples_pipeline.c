/* Runs the pipeline example, and kills and restarts its filter. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/await.h"
#include "tests/support/report.h"
#include "tests/support/scratch.h"

#define FRAMES 30
#define LOST 10
#define FRAME_BYTES (1920 * 1080 * 3 / 2 + 16)

static struct daemon *start_daemon(const char *mode)
{
    char *config = scratch_read("client/examples/examples.conf");
    const char *video = strstr(config, "[pool video]\n");
    assert_non_null(video);
    return daemon_start("[pool video]\nmode = %s\n%s", mode, strchr(video, '\n'));
}

static struct program *start_stage(const struct daemon *daemon, const char *stage, int number)
{
    return program_start(
        &(struct program_options){.argv = WORDS(build_path("examples/pipeline"), stage,
                                                number ? text_of("%d", number) : NULL),
                                  .env = WORDS(text_of("POOLD_SOCKET=%s", daemon->socket))});
}

static struct program *start_reader(const struct daemon *daemon, const char *stage)
{
    struct program *reader = start_stage(daemon, stage, 0);
    AWAIT(strstr(scratch_read(reader->out_path), "ready\n"));
    return reader;
}

/* Requires that the reader's list of frames only rises, and lacks the lost one. Returns their
 * number. */
static long frames_seen(const struct program *reader)
{
    long count = 0, previous = 0;
    assert_contains(reader->out, ": frames");
    char *at = strstr(reader->out, ": frames") + strlen(": frames");
    while (*at == ' ') {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        assert_in_range(first, previous + 1, last);
        assert_true(last <= FRAMES && (last < LOST || first > LOST));
        count += last - first + 1;
        previous = last;
    }
    return count;
}

static void assert_filter_leaked_one(const struct daemon *daemon)
{
    json_t *leak = value_only(value_array(report(daemon, "leaks", NULL), "leaks"));
    assert_int_at(leak, "count", 1);
    assert_text_at(leak, "reason", "died");
    assert_text_at(leak, "client", "filter");
    assert_text_at(leak, "function", "filter");
    assert_text_at(leak, "acquired.client", "producer");
    assert_text_at(leak, "sent.function", "produce");
}

static void a_restarted_filter_costs_only_the_frame_that_it_held(void **state)
{
    struct daemon *daemon = start_daemon(*state);
    struct program *recorder = start_reader(daemon, "recorder");
    struct program *detector = start_reader(daemon, "detector");
    struct program *filter = start_stage(daemon, "filter", LOST);
    struct program *producer = start_stage(daemon, "producer", FRAMES);

    AWAIT(strstr(scratch_read(filter->out_path), "hanging"));
    child_kill(filter->child);
    AWAIT(report_count(daemon, "leak") > 0);
    assert_status(program_finish(start_stage(daemon, "filter", 0)), 0);
    assert_status(program_finish(producer), 0);
    assert_status(program_finish(recorder), 0);
    assert_status(program_finish(detector), 0);

    assert_int_equal(frames_seen(recorder), FRAMES - 1);
    assert_contains(recorder->out, text_of(": %d intact, 0 dropped\n", FRAMES - 1));
    long seen = frames_seen(detector);
    assert_contains(detector->out, text_of(": %ld intact, %ld dropped\n", seen, FRAMES - 1 - seen));

    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);
    AWAIT(report_stat(daemon, "video", "in_use") == 0);
    assert_int_equal(report_stat(daemon, "video", "references"), 0);
    assert_int_equal(report_stat(daemon, "video", "acquires"), FRAMES + 1);
    assert_int_equal(json_array_size(report_events(daemon, NULL)), 1);
    assert_filter_leaked_one(daemon);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

/* The test stands between a real filter and the reader, and flips one bit. */
static void a_reader_notices_a_damaged_frame(void **state)
{
    struct daemon *daemon = start_daemon("direct");
    poold_client *client = daemon_connect(daemon, "meddler");
    poold_channel *in, *out;
    poold_slot slot;
    assert_ok(poold_channel_open(client, "edited", POOLD_RECV, &in));
    assert_status(program_finish(start_stage(daemon, "producer", 1)), 0);
    assert_status(program_finish(start_stage(daemon, "filter", 0)), 0);
    assert_ok(poold_recv(in, &slot, 0));
    assert_int_equal(slot.size, FRAME_BYTES);
    poold_channel_close(in);

    struct program *reader = start_reader(daemon, *state);
    assert_ok(poold_take_over(client, &slot));
    ((unsigned char *)slot.data)[FRAME_BYTES / 2] ^= 1;
    assert_ok(poold_channel_open(client, "edited", POOLD_SEND, &out));
    assert_ok(poold_send_slot(out, &slot, 0));
    assert_status(program_finish(reader), 1);
    assert_contains(reader->err, "frame 1 is damaged");
    poold_disconnect(client);
    AWAIT(report_stat(daemon, "video", "in_use") == 0);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_restarted_filter_costs_only_the_frame_that_it_held),
        TEST_WITH(a_reader_notices_a_damaged_frame, "recorder"),
        TEST_WITH(a_reader_notices_a_damaged_frame, "detector"),
    };
    return RUN_TESTS(tests, argc, argv);
}
