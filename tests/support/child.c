#include "tests/support/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/await.h"

static void forget(struct child *child)
{
    close(child->in);
    close(child->out);
    *child = (struct child){.in = -1, .out = -1};
}

static void destroy(void *object)
{
    struct child *child = object;
    if (child->pid) {
        kill(child->pid, SIGKILL);
        waitpid(child->pid, NULL, 0);
        forget(child);
    }
    free(child);
}

static void become_child(pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(125);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* Otherwise a failed assertion would go on to the next test, in the child. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
}

struct child *child_start(child_fn *body, void *context)
{
    struct child *child = calloc(1, sizeof *child);
    require(child);
    testing_defer(destroy, child);

    int down[2], up[2];
    require(pipe2(down, O_CLOEXEC) == 0 && pipe2(up, O_CLOEXEC) == 0);
    fflush(NULL);
    pid_t parent = getpid();
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0) {
        become_child(parent);
        close(down[1]);
        close(up[0]);
        body(&(struct child){parent, down[0], up[1]}, context);
        _exit(0);
    }
    close(down[0]);
    close(up[1]);
    *child = (struct child){pid, up[0], down[1]};
    return child;
}

int child_wait(struct child *child)
{
    int status = 0;
    require(child->pid > 0);
    AWAIT(waitpid(child->pid, &status, WNOHANG) == child->pid);
    forget(child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void child_join(struct child *child)
{
    int status = child_wait(child);
    if (status != 0)
        FAIL("a child ended with status %d", status);
}

void child_kill(struct child *child)
{
    require(child->pid > 0 && kill(child->pid, SIGKILL) == 0);
    int status = child_wait(child);
    if (status != 128 + SIGKILL)
        FAIL("a child had already ended, with status %d", status);
}

void child_pause(struct child *child)
{
    siginfo_t info;
    require(child->pid > 0 && kill(child->pid, SIGSTOP) == 0);
    require(waitid(P_PID, (id_t)child->pid, &info, WSTOPPED | WEXITED | WNOWAIT) == 0);
    assert_int_equal(info.si_code, CLD_STOPPED);
}

void child_resume(struct child *child)
{
    require(child->pid > 0 && kill(child->pid, SIGCONT) == 0);
}

void child_send(struct child *peer, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(peer->out, (const char *)bytes + done, size - done);
        require(count > 0 || errno == EINTR);
        done += count > 0 ? (size_t)count : 0;
    }
}

void child_receive(struct child *peer, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        await_readable(peer->in);
        ssize_t count = read(peer->in, (char *)bytes + done, size - done);
        if (count <= 0)
            FAIL("process %d ended before it sent what was expected", peer->pid);
        done += (size_t)count;
    }
}

void child_post(struct child *peer, uint64_t value)
{
    child_send(peer, &value, sizeof value);
}

uint64_t child_take(struct child *peer)
{
    uint64_t value = 0;
    child_receive(peer, &value, sizeof value);
    return value;
}

void child_linger(void)
{
    for (;;)
        pause();
}
