#include "tests/bench/driver/sample.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/process.h"

#define COMMAND_WORDS 48
#define SAMPLE_LIMIT_MS 60000 /* beyond the time that it is asked to measure */
#define STOP_LIMIT_MS 5000
#define TAIL_MARK " tail "

struct command {
    char *words[COMMAND_WORDS + 1];
    size_t count;
};

__attribute__((format(printf, 2, 3))) static void command_add(struct command *command,
                                                              const char *format, ...)
{
    if (command->count == COMMAND_WORDS)
        errx(1, "a row has more than %d words", COMMAND_WORDS);
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&command->words[command->count++], format, arguments);
    va_end(arguments);
    if (length < 0)
        errx(1, "out of memory");
}

static void command_add_words(struct command *command, const char *text)
{
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        command_add(command, "%.*s", length, text);
        text += length;
    }
}

static const char *programs_of(const struct setting *setting, const struct contender *contender)
{
    return contender->label == other_build ? setting->other_programs : setting->programs;
}

bool sample_can_run(const struct setting *setting, const struct contender *contender)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof(path), "%s/%.*s", programs_of(setting, contender),
             (int)strcspn(contender->command, " "), contender->command);
    return access(path, F_OK) == 0;
}

static void command_build(struct command *command, const struct setting *setting,
                          const struct row *row, const struct contender *contender)
{
    int name_length = (int)strcspn(contender->command, " ");
    command_add(command, "%s/%.*s", programs_of(setting, contender), name_length,
                contender->command);
    command_add(command, "daemon=%s/../poold", programs_of(setting, contender));
    command_add(command, "folder=%s", setting->folder);
    command_add(command, "first_cpu=%d", setting->cpus[0]);
    command_add(command, "second_cpu=%d", setting->cpus[1]);
    command_add(command, "ms=%d", setting->ms);
    command_add_words(command, row->words);
    command_add_words(command, contender->command + name_length);
}

/* Output goes to files, so that this process sleeps through the sample and nobody blocks on it. */
static int capture_new(void)
{
    int fd = memfd_create("bench-output", MFD_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND) < 0)
        err(1, "cannot create a file for a sample's output");
    return fd;
}

/* Reads the end of the output, where the cause of a failure is, and closes the file. */
static void capture_finish(int fd, char text[SAMPLE_TEXT])
{
    off_t size = lseek(fd, 0, SEEK_END);
    off_t start = size < SAMPLE_TEXT ? 0 : size - (SAMPLE_TEXT - 1);
    ssize_t length = pread(fd, text, SAMPLE_TEXT - 1, start);
    while (length > 0 && text[length - 1] == '\n')
        length--;
    text[length > 0 ? length : 0] = '\0';
    close(fd);
}

static pid_t group_start(const struct command *command, int output, int errors)
{
    /* Orphans of the group come to this process, which can then wait for them. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        err(1, "cannot become a subreaper");
    pid_t leader = process_fork(-1);
    if (leader > 0)
        return leader;
    if (setpgid(0, 0) == 0 && dup2(output, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0)
        execv(command->words[0], command->words);
    warn("cannot run %s", command->words[0]);
    _exit(127);
}

/* Leaves the group's leader unreaped, so that no other process can get the group's id. */
static bool group_await_leader(pid_t leader, int limit_ms, siginfo_t *end)
{
    int64_t deadline = clock_ns() + limit_ms * NS_PER_MS;
    int result;
    do {
        alarm((unsigned)((deadline - clock_ns()) / (1000 * NS_PER_MS)) + 1);
        result = waitid(P_PID, leader, end, WEXITED | WNOWAIT);
    } while (result < 0 && errno == EINTR && clock_ns() < deadline);
    alarm(0);
    return result == 0;
}

static void group_end(pid_t leader)
{
    int64_t deadline = clock_ns() + STOP_LIMIT_MS * NS_PER_MS;
    kill(-leader, SIGTERM);
    pid_t reaped;
    while ((reaped = waitpid(-leader, NULL, WNOHANG)) >= 0) {
        if (reaped > 0)
            continue;
        if (clock_ns() > deadline)
            kill(-leader, SIGKILL);
        clock_sleep_ms(1);
    }
}

static void on_alarm(int signal_number)
{
    (void)signal_number;
}

/* Adds to `errors` what the program could not say itself. */
static bool command_run(const struct command *command, int limit_ms, int output, int errors)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    pid_t leader = group_start(command, output, errors);
    siginfo_t end;
    bool ended = group_await_leader(leader, limit_ms, &end);
    group_end(leader);
    if (!ended)
        dprintf(errors, "no result after %d s\n", limit_ms / 1000);
    else if (end.si_code != CLD_EXITED)
        dprintf(errors, "ended by a signal: %s\n", strsignal(end.si_status));
    return ended && end.si_code == CLD_EXITED && end.si_status == 0;
}

static void sample_parse(const char *printed, struct sample *out)
{
    char *rest;
    out->figure = strtod(printed, &rest);
    if (rest == printed || !isfinite(out->figure) || out->figure < 0) {
        snprintf(out->text, sizeof(out->text), "printed no figure: \"%.200s\"", printed);
        return;
    }
    out->status = SAMPLE_TAKEN;
    if (strncmp(rest, TAIL_MARK, strlen(TAIL_MARK)) == 0) {
        rest += strlen(TAIL_MARK);
        for (size_t i = 0; i < TAIL_PARTS; i++)
            out->tail[i] = strtod(rest, &rest);
    }
    snprintf(out->text, sizeof(out->text), "%s", rest + strspn(rest, " "));
}

static void sample_run(const struct command *command, int limit_ms, struct sample *out)
{
    char printed[SAMPLE_TEXT];
    int output = capture_new();
    int errors = capture_new();
    bool succeeded = command_run(command, limit_ms, output, errors);
    capture_finish(output, printed);
    capture_finish(errors, out->text);
    out->status = SAMPLE_FAILED;
    if (succeeded)
        sample_parse(printed, out);
}

void sample_take(const struct setting *setting, const struct row *row,
                 const struct contender *contender, struct sample *out)
{
    struct command command = {0};
    command_build(&command, setting, row, contender);
    *out = (struct sample){.status = SAMPLE_MISSING};
    if (row->two_cpus && setting->cpus[1] < 0)
        *out = (struct sample){.status = SAMPLE_SKIPPED, .text = "needs two CPUs"};
    else if (sample_can_run(setting, contender))
        sample_run(&command, SAMPLE_LIMIT_MS + setting->ms, out);
    if (row->parts > 0)
        out->figure /= row->parts;
    for (size_t i = 0; i < command.count; i++)
        free(command.words[i]);
}
