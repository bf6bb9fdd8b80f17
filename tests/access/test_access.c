/* Tests who may use a pool, a channel, a ticket, a template and a size class. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/pool_helpers.h"
#include "tests/support/users.h"

#define READ_ONLY args("{'pool':'frames','read_only':true}")
#define NO_WRITER "may not write pool \"frames\": it is not among its writers"
#define NO_READER "may not read pool \"frames\": it is among neither its readers (61002) nor"

static struct daemon *start(const char *mode, const char *more)
{
    return users_daemon(frames_config(mode, 4, more));
}

static mode_t socket_mode(const struct daemon *daemon)
{
    struct stat status;
    require(stat(daemon->socket, &status) == 0);
    return status.st_mode & 0777;
}

static bool may(struct account account, const struct daemon *daemon, const json_t *opening)
{
    struct wire *wire = account_hello(account, daemon, "asker");
    wire_request(wire, "open", opening);
    json_t *error = json_array_get(wire_receive(wire), 2);
    wire_close(wire);
    if (!json_is_null(error))
        assert_text_at(error, "code", "denied");
    return json_is_null(error);
}

static const char *permission_of(struct account account, const struct daemon *daemon)
{
    bool reads = may(account, daemon, READ_ONLY);
    if (may(account, daemon, frames_named()))
        return reads ? "write" : "?";
    return reads ? "read" : "none";
}

static void reload(const struct daemon *daemon, const char *config)
{
    scratch_write(daemon->folder, "poold.conf", config);
    CTL_TEXT(daemon, "reload");
}

static void the_defaults_are_closed(void **state)
{
    (void)state;
    struct daemon *daemon = start("direct", "[channel line]");
    assert_int_equal(socket_mode(daemon), 0600);
    assert_contains(CTL_AS(STRANGER, daemon, "ping")->err, "see the daemon's socket_mode");
    CTL_TEXT(daemon, "set", "--daemon", "socket_mode=0666");
    struct wire *wire = account_hello(STRANGER, daemon, "stranger");
    refusal_of(wire, "open", frames_named(), "denied", "uid 61003 " NO_WRITER " (none)");
    refusal_of(wire, "open", READ_ONLY, "denied",
               "neither its readers (none) nor its writers (none)");
    refusal_of(wire, "channel_open", args("{'channel':'line','role':'recv','mode':'broadcast'}"),
               "denied", "may not receive from channel \"line\"");
    refusal_of(wire, "create", args("{'pool':'own','settings':{'slot_size':64,'slots':1}}"),
               "denied", "user_max_pools is 0");
    daemon_stop(daemon);
}

static void the_file_opens_the_socket_when_it_lets_others_in(void **state)
{
    (void)state;
    static const char *const opening[] = {"writers = 5",
                                          "readers = @5",
                                          "[channel c]\nreaders = 5",
                                          "[channel c]\nwriters = all",
                                          "[daemon]\nadmin_group = 5",
                                          "[daemon]\nuser_max_pools = 1"};
    struct daemon *daemon = frames_start("direct", 4, "");
    for (size_t i = 0; i < COUNT_OF(opening); i++) {
        reload(daemon, frames_config("direct", 4, opening[i]));
        assert_int_equal(socket_mode(daemon), 0666);
        reload(daemon, frames_config("direct", 4, "writers = none"));
        assert_int_equal(socket_mode(daemon), 0600);
    }
    reload(daemon, frames_config("direct", 4, "writers = 5\n[daemon]\nsocket_mode = 0660"));
    assert_int_equal(socket_mode(daemon), 0660);
    daemon_stop(daemon);
}

static void users_and_both_kinds_of_group_count(void **state)
{
    (void)state;
    static const struct {
        struct account account;
        const char *right;
    } cases[] = {
        {{61001, 9, 0}, "write"}, {{9, 62001, 0}, "write"},    {{9, 9, 62001}, "write"},
        {{61002, 9, 0}, "read"},  {{9, 62002, 0}, "read"},     {{9, 9, 62002}, "read"},
        {{9, 62009, 0}, "write"}, {{9, 9, 62009}, "write"},    {{61002, 9, 62001}, "write"},
        {{62001, 9, 0}, "none"},  {{9, 61001, 61002}, "none"}, {{62009, 0, 0}, "none"},
    };
    struct daemon *daemon = start("direct", "writers = 61001, @62001\nreaders = 61002 @62002\n"
                                            "[daemon]\nadmin_group = 62009");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(permission_of(cases[i].account, daemon), cases[i].right);
    struct account operator= {9, 9, 62009};
    assert_status(CTL_AS(operator, daemon, "set", "frames", "slots=3"), 0);
    assert_contains(ctl_refusal(CTL_AS(WRITER, daemon, "set", "frames", "slots=2")),
                    "its admin_group (62009), not uid 61001");
    daemon_stop(daemon);
}

static void become_the_stranger(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    account_become(STRANGER);
}

static void the_daemons_user_and_root_are_administrators(void **state)
{
    (void)state;
    need_other_users();
    struct daemon *daemon = daemon_new(frames_config("direct", 4, "readers = all"));
    const char *copy = text_of("%s/poold", daemon->folder);
    assert_status(program_run(WORDS("cp", build_path("poold"), copy), NULL), 0);
    require(chmod(copy, 0755) == 0 && chmod(daemon->config_path, 0644) == 0);
    require(chown(daemon->folder, STRANGER.uid, 0) == 0 && chmod(daemon->folder, 0711) == 0);
    daemon->binary = copy;
    daemon_launch(daemon, become_the_stranger, NULL);
    wire_call(wire_connect(daemon->socket), "clear_leaks", NULL);
    wire_call(account_connect(STRANGER, daemon), "clear_leaks", NULL);
    refusal_of(account_connect((struct account){9, STRANGER.gid, 0}, daemon), "clear_leaks", NULL,
               "denied", "the daemon's user (uid 61003)");
    daemon_stop(daemon);
}

static void pose_as_root(struct child *parent, void *daemon)
{
    const char map[] = "0 61003 1";
    int fd = unshare(CLONE_NEWUSER) ? -1 : open("/proc/self/uid_map", O_WRONLY | O_CLOEXEC);
    bool is_root = fd >= 0 && write(fd, map, sizeof map - 1) > 0 && getuid() == 0;
    child_post(parent, is_root);
    if (!is_root)
        return;
    poold_pool *pool;
    assert_error(poold_open(daemon_connect(daemon, "poser"), "frames", &pool), POOLD_E_DENIED);
    assert_contains(poold_last_error(), "uid 61003 may not");
}

static void root_of_a_user_namespace_is_no_administrator(void **state)
{
    (void)state;
    struct daemon *daemon = start("direct", SHARED_LISTS);
    struct child *poser = account_start(STRANGER, pose_as_root, daemon);
    bool could = child_take(poser);
    child_join(poser);
    daemon_stop(daemon);
    if (!could)
        skip();
}

static void be_the_writer(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "writer");
    poold_handle ticket;
    poold_channel *line;
    assert_ok(poold_offer(user.client, frames_take(user, 't').handle, FRAME_SIZE, &ticket));
    assert_ok(poold_channel_open(user.client, "line", POOLD_SEND, &line));
    assert_ok(poold_send(line, frames_take(user, 'c').handle, FRAME_SIZE, 0));
    assert_ok(poold_prewarm(user.pool, 6));
    assert_ok(poold_shrink(user.pool, 4));
    poold_disconnect(user.client);
    child_post(parent, ticket);
}

static void be_the_reader(struct child *parent, void *daemon)
{
    poold_client *client = daemon_connect(daemon, "reader");
    poold_pool_info info = {.size = sizeof info};
    poold_pool *pool;
    poold_channel *line;
    poold_slot slots[3];
    assert_error(poold_open(client, "frames", &pool), POOLD_E_DENIED);
    assert_contains(poold_last_error(), "uid 61002 " NO_WRITER " (61001)");
    assert_error(poold_channel_open(client, "line", POOLD_SEND, &line), POOLD_E_DENIED);
    assert_contains(poold_last_error(), "send to channel \"line\": it is not among its writers");
    assert_ok(poold_channel_open(client, "line", POOLD_RECV, &line));
    assert_ok(poold_recv(line, &slots[0], AWAIT_MS));
    assert_ok(poold_claim(client, child_take(parent), &slots[1]));
    assert_filled(&slots[0], 'c');
    assert_filled(&slots[1], 't');

    assert_ok(poold_pool_of(client, slots[0].handle, &pool));
    assert_ok(poold_pool_get_info(pool, &info));
    assert_true(info.read_only && !info.direct);
    assert_int_equal(mprotect(info.base, 1, PROT_READ | PROT_WRITE), -1);
    assert_error(poold_acquire(pool, &slots[2], 0), POOLD_E_DENIED);
    assert_error(poold_prewarm(pool, 6), POOLD_E_DENIED);
    assert_error(poold_shrink(pool, 0), POOLD_E_DENIED);
    assert_ok(poold_offer_slot(client, &slots[1], &slots[1].handle));
    assert_ok(poold_withdraw(client, slots[1].handle, &slots[1]));
    assert_ok(poold_release_many(client, slots, 2));
    poold_disconnect(client);
}

static void be_refused_the_slots(struct child *parent, void *daemon)
{
    poold_client *client = daemon_connect(daemon, "stranger");
    poold_channel *line;
    poold_slot slot;
    assert_error(poold_claim(client, child_take(parent), &slot), POOLD_E_DENIED);
    assert_contains(poold_last_error(), "uid 61003 " NO_READER);
    assert_ok(poold_channel_open(client, "line", POOLD_RECV, &line));
    assert_error(poold_recv(line, &slot, 0), POOLD_E_DENIED);
    assert_contains(poold_last_error(), "uid 61003 " NO_READER);
    poold_disconnect(client);
}

static void slots_reach_a_reader_and_no_stranger(void **mode)
{
    struct daemon *daemon =
        start(*mode, SHARED_LISTS "max_slots = 8\noffer_ttl = 1h\n"
                                  "[channel line]\nwriters = 61001\nreaders = all");
    struct child *writer = account_start(WRITER, be_the_writer, daemon);
    poold_handle ticket = child_take(writer);
    child_join(writer);
    struct child *stranger = account_start(STRANGER, be_refused_the_slots, daemon);
    child_post(stranger, ticket);
    child_join(stranger);
    struct child *reader = account_start(READER, be_the_reader, daemon);
    child_post(reader, ticket);
    child_join(reader);
    finish_all_free(daemon, NULL);
}

static void assert_unwritable(int fd)
{
    char byte = 'x';
    assert_true(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED);
    assert_int_equal(pwrite(fd, &byte, 1, 0), -1);
    assert_int_equal(ftruncate(fd, 0), -1);
    assert_int_equal(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4096), -1);
    assert_int_equal(fchmod(fd, 0666), -1);
    assert_int_equal(open(text_of("/proc/self/fd/%d", fd), O_RDWR | O_CLOEXEC), -1);
    assert_int_equal(errno, EACCES);
    assert_int_equal(pread(fd, &byte, 1, 0), 1);
}

static void try_to_write(struct child *parent, void *daemon)
{
    (void)parent;
    struct wire *wire = wire_connect(((struct daemon *)daemon)->socket);
    wire_call(wire, "hello", args("{'version':1}"));
    assert_length_at(wire_call(wire, "open", READ_ONLY), "fds", 1);
    assert_unwritable(wire_take_fd(wire));
    wire_call(wire, "template_open", args("{'template':'greeting','bytes':true}"));
    assert_unwritable(wire_take_fd(wire));
}

static void a_readers_descriptors_cannot_be_made_writable(void **state)
{
    (void)state;
    struct daemon *daemon = start("direct", SHARED_LISTS);
    poold_client *root = daemon_connect(daemon, "root");
    frames_template(root, "greeting", "hello");
    child_join(account_start(READER, try_to_write, daemon));
    finish_all_free(daemon, root);
}

static void a_reader_changes_neither_slots_nor_sizes_nor_limits(void **mode)
{
    struct daemon *daemon =
        start(*mode, SHARED_LISTS "max_slots = 8\n[template blank]\npool = frames\n"
                                  "[channel line]\n" SHARED_LISTS);
    struct wire *writer = account_hello(WRITER, daemon, "writer");
    struct wire *reader = account_hello(READER, daemon, "reader");
    json_t *larger = args("{'pool':'frames','slots':6}");
    refusal_of(reader, "prewarm", larger, "denied", NO_WRITER);
    refusal_of(reader, "shrink", frames_named(), "denied", NO_WRITER);
    assert_int_at(wire_call(writer, "prewarm", larger), "slots", 6);
    assert_int_at(wire_call(writer, "shrink", frames_named()), "slots", 4);
    json_t *deeper = args("{'channel':'line','role':'recv','depth':2}");
    refusal_of(reader, "channel_open", deeper, "denied", "not among its writers (61001)");
    assert_int_at(wire_call(writer, "channel_open", deeper), "depth", 2);

    wire_call(writer, "open", frames_named());
    wire_call(reader, "open", READ_ONLY);
    json_t *blank = args("{'template':'blank'}");
    poold_handle handle =
        (poold_handle)value_int(wire_call(writer, "acquire", blank), "slots.0.handle");
    handle = (poold_handle)value_int(wire_call(writer, "offer", handle_named(handle)), "ticket");
    json_t *claimed = wire_call(reader, "claim", value_of("{s:o}", "ticket", wire_handle(handle)));
    json_t *slot = handle_named((poold_handle)value_int(claimed, "slots.0.handle"));
    json_object_update(slot, blank);
    refusal_of(reader, "acquire", blank, "denied", "read-only");
    refusal_of(reader, "apply", slot, "denied", "read-only");
    refusal_of(reader, "created", slot, "denied", "read-only");
    refusal_of(reader, "condemn", frames_named(), "denied", "read-only");
    wire_call(reader, "pin", frames_named());
    daemon_stop(daemon);
}

static void a_lock_on_the_pools_file_only_delays_reclaim(void **state)
{
    (void)state;
    struct daemon *daemon = start("direct", SHARED_LISTS);
    struct wire *reader = account_hello(READER, daemon, "reader");
    wire_call(reader, "open", READ_ONLY);
    int fd = wire_take_fd(reader);
    require(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) == 0);
    child_kill(frames_holder(daemon, "victim", 1));
    AWAIT(json_array_size(value_select(value_array(report(daemon, "clients", NULL), "clients"),
                                       "state", "lingering")));
    assert_int_equal(frames_stat(daemon, "in_use"), 1);
    close(fd);
    finish_all_free(daemon, NULL);
}

static void a_size_class_is_one_that_the_user_may_write(void **state)
{
    (void)state;
    struct daemon *daemon = start(
        "direct",
        "readers = 61001, 61002\n"
        "[pool large]\nslot_size = 1K\nslots = 1\nwriters = 61001\n[daemon]\nuser_max_pools = 1");
    json_t *size = args("{'size':100}");
    struct wire *stranger = account_hello(STRANGER, daemon, "stranger");
    refusal_of(stranger, "create",
               args("{'pool':'own','settings':{'slot_size':128,'slots':1,'size_class':true}}"),
               "denied", "\"size_class\" is for root");
    wire_call(stranger, "create",
              args("{'pool':'own','settings':{'slot_size':128,'slots':1,'writers':'all'}}"));
    wire_call(stranger, "set", args("{'pool':'own','settings':{'readers':'5'}}"));
    assert_text_at(wire_call(account_hello(WRITER, daemon, "writer"), "open", size), "pool",
                   "large");
    refusal_of(account_hello(READER, daemon, "reader"), "open", size, "not_found", "`writers`");
    assert_text_at(wire_call(frames_session(daemon, "root").wire, "open", size), "pool", "frames");
    daemon_stop(daemon);
}

static void lists_change_by_set_and_by_reload(void **state)
{
    (void)state;
    struct daemon *daemon = start("direct", SHARED_LISTS "[channel line]\n" SHARED_LISTS);
    json_t *sending = args("{'channel':'line','role':'send'}");
    struct wire *early = account_hello(WRITER, daemon, "early");
    wire_call(early, "open", frames_named());
    CTL_TEXT(daemon, "set", "frames", "writers=@62003", "readers=none");
    assert_string_equal(permission_of(WRITER, daemon), "none");
    assert_string_equal(permission_of(READER, daemon), "none");
    assert_string_equal(permission_of(STRANGER, daemon), "write");
    wire_call(early, "acquire", frames_named());

    reload(daemon, frames_config("direct", 4,
                                 "writers = 61002\nreaders = all\n"
                                 "[channel line]\nwriters = 61002"));
    assert_string_equal(permission_of(READER, daemon), "write");
    assert_string_equal(permission_of(STRANGER, daemon), "read");
    refusal_of(early, "channel_open", sending, "denied", "(61002)");
    wire_call(account_hello(READER, daemon, "promoted"), "channel_open", sending);

    CTL_TEXT(daemon, "set", "--daemon", "admin_group=62001");
    wire_call(early, "clear_leaks", NULL);
    CTL_TEXT(daemon, "set", "--daemon", "admin_group=none");
    refusal_of(early, "clear_leaks", NULL, "denied", "admin_group (none)");
    daemon_stop(daemon);
}

static void what_is_made_at_run_time_belongs_to_its_creator(void **state)
{
    (void)state;
    struct daemon *daemon = users_daemon("[daemon]\nuser_max_pools = 1\n");
    struct wire *creator = account_hello(WRITER, daemon, "creator");
    struct wire *other = account_hello(READER, daemon, "other");
    json_t *line = args("{'channel':'line','role':'recv'}");
    wire_call(creator, "channel_open", line);
    refusal_of(other, "channel_open", line, "denied", "receive from channel");
    refusal_of(other, "purge", line, "denied", "channel \"line\"");
    wire_call(account_hello(WRITER, daemon, "again"), "channel_open", line);
    wire_call(creator, "purge", line);

    wire_call(creator, "create", args("{'pool':'frames','settings':{'slot_size':64,'slots':1}}"));
    assert_string_equal(permission_of(WRITER, daemon), "write");
    assert_string_equal(permission_of(READER, daemon), "none");
    json_t *lists = args("{'pool':'frames','settings':{'writers':'61002'}}");
    wire_call(creator, "set", lists);
    assert_string_equal(permission_of(READER, daemon), "write");
    refusal_of(other, "set", lists, "denied", "\"set\" is for root");
    refusal_of(creator, "set", args("{'pool':'frames','settings':{'writers':'5','slots':2}}"),
               "denied", "\"set\" is for root");
    refusal_of(other, "destroy", frames_named(), "denied", "\"destroy\" is for root");
    refusal_of(creator, "destroy", args("{'all':true}"), "denied", "\"destroy\" is for root");
    assert_length_at(wire_call(creator, "destroy", frames_named()), "destroyed", 1);
    daemon_stop(daemon);
}

static void a_bad_list_is_refused_with_its_line_and_cause(void **state)
{
    (void)state;
    char *many = "writers = 0";
    for (int i = 1; i <= 32; i++)
        many = text_of("%s,%d", many, i);
    const char *const cases[][2] = {
        {"writers = no-such-user", "names the user \"no-such-user\", which this machine does not"},
        {"readers = root, @no-such-group", "names the group \"no-such-group\""},
        {"readers = @", "names the group"},
        {"writers = -1", "names the user"},
        {"writers = 4294967295", "user id that is out of range"},
        {"writers = @99999999999999999999999", "group id that is out of range"},
        {"writers = ,", "names nobody; write none"},
        {"writers =", "has no value"},
        {many, "more than 32 entries"},
        {text_of("writers = %0300d", 1), "long"},
    };
    struct daemon *daemon = frames_start("direct", 4, "writers = root, @root");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_write(daemon->folder, "poold.conf", frames_config("direct", 4, cases[i][0]));
        const char *error = CTL_REFUSAL(daemon, "reload");
        assert_contains(error, "poold.conf:5:");
        assert_contains(error, cases[i][1]);
    }
    assert_contains(CTL_REFUSAL(daemon, "set", "--daemon", "admin_group=all"),
                    "names the group \"all\"");
    assert_contains(CTL_TEXT(daemon, "settings", "frames"), "root, @root");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(the_defaults_are_closed),
        TEST(the_file_opens_the_socket_when_it_lets_others_in),
        TEST(users_and_both_kinds_of_group_count),
        TEST(the_daemons_user_and_root_are_administrators),
        TEST(root_of_a_user_namespace_is_no_administrator),
        TEST_BOTH_MODES(slots_reach_a_reader_and_no_stranger),
        TEST(a_readers_descriptors_cannot_be_made_writable),
        TEST_BOTH_MODES(a_reader_changes_neither_slots_nor_sizes_nor_limits),
        TEST(a_lock_on_the_pools_file_only_delays_reclaim),
        TEST(a_size_class_is_one_that_the_user_may_write),
        TEST(lists_change_by_set_and_by_reload),
        TEST(what_is_made_at_run_time_belongs_to_its_creator),
        TEST(a_bad_list_is_refused_with_its_line_and_cause),
    };
    return RUN_TESTS(tests, argc, argv);
}
