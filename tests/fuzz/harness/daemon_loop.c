/* Starts and kills the fuzzed daemon, and mocks its loop, worker threads, clock and log. */
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <sanitizer/common_interface_defs.h>
#include <sanitizer/lsan_interface.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/background.h"
#include "daemon/base/machine.h"
#include "daemon/base/sink.h"
#include "tests/fuzz/harness/daemon.h"

#define START_MS 1000000
#define MOST_TURNS 100000
#define MOST_COMMIT (2 << 20)
/* A search for leaks takes as long as many inputs, so only the first two and a sample get one. */
#define LEAK_SEARCH_PERIOD 256

int daemon_main(int argc, char **argv);

static char folder[] = "/tmp/poold-fuzz-XXXXXX";
static char config_path[64], socket_path[64], log_path[64];
static uv_loop_t loop;
static jmp_buf serving;
static int64_t now_ms = START_MS;
static uint64_t random_state;
static uv_work_t *works[8192];
static size_t work_count;

/* libuv reads the clock too, so this replaces the C library's for the whole process. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    if (clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_MONOTONIC_COARSE)
        return (int)syscall(SYS_clock_gettime, clock_id, tp);
    *tp = (struct timespec){now_ms / 1000, now_ms % 1000 * 1000000};
    return 0;
}

MOCK(uv_loop_t *, uv_default_loop)(void)
{
    return &loop;
}

MOCK(int, uv_run)(uv_loop_t *ours, uv_run_mode mode)
{
    longjmp(serving, 1);
}

MOCK(int, uv_queue_work)
(uv_loop_t *ours, uv_work_t *work, uv_work_cb run, uv_after_work_cb done)
{
    expect(work_count < COUNT_OF(works), "too much work is queued");
    work->work_cb = run;
    work->after_work_cb = done;
    works[work_count++] = work;
    return 0;
}

static void run_in_background(uv_work_t *work)
{
    struct background *background = work->data;
    background->run(background);
}

static void end_in_background(uv_work_t *work, int status)
{
    struct background *background = work->data;
    free(work);
    background->done(background);
}

MOCK(int, background_start)(struct background *background, struct failure *failure)
{
    uv_work_t *work = malloc(sizeof *work);
    work->data = background;
    return __wrap_uv_queue_work(&loop, work, run_in_background, end_in_background);
}

/* The daemon blocks no signal here, so that the fuzzer can still be interrupted. */
MOCK(int, sigprocmask)(int how, const sigset_t *set, sigset_t *old)
{
    return 0;
}

MOCK(uint64_t, machine_random)(void)
{
    return random_state = random_state * 6364136223846793005u + 1442695040888963407u;
}

MOCK(int, machine_check_memory)
(uint64_t bytes, uint64_t held, const char *what, struct failure *failure)
{
    return bytes > MOST_COMMIT ? fail(failure, E_SYSTEM, "%s needs too much memory", what) : 0;
}

MOCK(void, sink_put)(struct sink *sink, const char *line)
{
    if (getenv("FUZZ_LOG"))
        fprintf(stderr, "%s\n", line);
    for (const char *at = line; *at; at++)
        expect((unsigned char)*at >= ' ', "a control character is in the log: %s", line);
}

MOCK(void, sink_switch)(struct sink *sink, int fd)
{
    close(fd);
}

static bool run_a_worker(void)
{
    if (!work_count)
        return false;
    uv_work_t *work = works[0];
    memmove(works, works + 1, --work_count * sizeof(uv_work_t *));
    work->work_cb(work);
    work->after_work_cb(work, 0);
    return true;
}

static bool has_events(void)
{
    return uv_backend_timeout(&loop) == 0 ||
           poll(&(struct pollfd){.fd = uv_backend_fd(&loop), .events = POLLIN}, 1, 0) > 0;
}

/* The last turn must start idle, since what a request sets off is served on the turn after it. */
void daemon_run_until_idle(void)
{
    bool was_busy = true;
    for (int turns = 0; was_busy || has_events(); turns++) {
        expect(turns < MOST_TURNS, "the daemon's loop never comes to rest");
        was_busy = has_events();
        uv_run(&loop, UV_RUN_NOWAIT);
        was_busy |= run_a_worker();
    }
}

void daemon_advance_clock(int64_t milliseconds)
{
    now_ms += milliseconds;
    daemon_run_until_idle();
}

static void remove_folder(void)
{
    unlink(config_path);
    unlink(socket_path);
    unlink(log_path);
    rmdir(folder);
}

/* libuv and the sanitizers each keep a few descriptors from their first use on. */
static void open_permanent_fds(void)
{
    char name[64];
    close_range(3, DAEMON_FDS - 1, 0);
    for (int fd = 3; fd < DAEMON_FDS; fd++)
        dup2(STDERR_FILENO, fd);
    uv_loop_init(&loop);
    uv_loop_close(&loop);
    __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name, sizeof name);
    close_range(3, DAEMON_FDS - 1, 0);
}

static void prepare(const char *config)
{
    expect(mkdtemp(folder), "cannot make %s", folder);
    snprintf(config_path, sizeof config_path, "%s/poold.conf", folder);
    snprintf(socket_path, sizeof socket_path, "%s/poold.sock", folder);
    snprintf(log_path, sizeof log_path, "%s/audit.jsonl", folder);
    atexit(remove_folder);
    FILE *file = fopen(config_path, "we");
    expect(file && fputs(config, file) >= 0 && fclose(file) == 0, "cannot write %s", config_path);
    setenv("NOTIFY_SOCKET", folder, 1);
    open_permanent_fds();
    daemon_memory_save();
}

void daemon_start(void)
{
    static char *argv[] = {"poold", "--config", config_path, "--socket", socket_path, NULL};
    daemon_store_pass();
    expect(uv_loop_init(&loop) == 0, "cannot make a loop");
    optind = 0;
    if (!setjmp(serving)) {
        daemon_main(COUNT_OF(argv) - 1, argv);
        expect(false, "the daemon did not start; set FUZZ_LOG to see why");
    }
    daemon_run_until_idle();
}

void daemon_begin(const char *config)
{
    if (!*config_path)
        prepare(config);
    now_ms = START_MS;
    random_state = 1;
    daemon_start();
}

static void close_handle(uv_handle_t *handle, void *context)
{
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void daemon_kill(void)
{
    daemon_run_until_idle();
    uv_walk(&loop, close_handle, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    expect(uv_loop_close(&loop) == 0, "the loop cannot be closed");
    daemon_memory_reset();
    close_range(3, DAEMON_FDS - 1, 0);
}

void daemon_end(void)
{
    static unsigned inputs;
    if (++inputs <= 2 || inputs % LEAK_SEARCH_PERIOD == 0)
        expect(!__lsan_do_recoverable_leak_check(), "the daemon has leaked memory");
    daemon_kill();
    daemon_store_drop();
    unlink(socket_path);
}

const char *daemon_socket(void)
{
    return socket_path;
}

int protect_fd(int fd)
{
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, DAEMON_FDS);
    expect(moved >= 0, "the fuzzer has run out of descriptors");
    close(fd);
    return moved;
}
