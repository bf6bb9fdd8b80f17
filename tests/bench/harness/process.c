#include "tests/bench/harness/process.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void process_pin(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set) < 0)
        err(1, "cannot run on CPU %d", cpu);
}

pid_t process_fork(int cpu)
{
    pid_t parent = getpid();
    fflush(NULL);
    pid_t pid = fork();
    if (pid < 0)
        err(1, "cannot fork");
    if (pid > 0)
        return pid;
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
        _exit(1);
    if (cpu >= 0)
        process_pin(cpu);
    return 0;
}

pid_t process_spawn(int cpu, const char *const argv[], int output)
{
    pid_t pid = process_fork(cpu);
    if (pid > 0)
        return pid;
    if (dup2(output, STDOUT_FILENO) >= 0)
        execvp(argv[0], (char *const *)argv);
    warn("cannot run %s", argv[0]);
    _exit(127);
}

static int process_wait(pid_t pid)
{
    int status;
    while (waitpid(pid, &status, 0) < 0) {
        if (errno != EINTR)
            err(1, "cannot wait for process %d", pid);
    }
    return status;
}

void process_join(pid_t pid, const char *what)
{
    int status = process_wait(pid);
    if (WIFSIGNALED(status))
        errx(1, "%s was ended by a signal: %s", what, strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) != 0)
        errx(1, "%s exited with status %d", what, WEXITSTATUS(status));
}

void process_stop(pid_t pid, const char *what)
{
    if (waitpid(pid, NULL, WNOHANG) != 0)
        errx(1, "%s ended during the measurement", what);
    kill(pid, SIGTERM);
    process_wait(pid);
}

void *process_share(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "cannot map %zu bytes", size);
    return memory;
}
