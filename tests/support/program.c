#include "tests/support/program.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/scratch.h"
#include "tests/support/testing.h"

struct launch {
    const struct program_options *options;
    const struct program *program;
};

static void redirect(int target, const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC);
    require(fd >= 0 && dup2(fd, target) == target);
    close(fd);
}

static void execute(struct child *parent, void *context)
{
    const struct launch *launch = context;
    const struct program_options *options = launch->options;

    redirect(STDERR_FILENO, launch->program->err_path, O_WRONLY | O_APPEND);
    if (options->piped) {
        require(dup2(parent->in, STDIN_FILENO) >= 0 && dup2(parent->out, STDOUT_FILENO) >= 0);
    } else {
        redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
        redirect(STDOUT_FILENO, launch->program->out_path, O_WRONLY | O_APPEND);
    }
    for (const char *const *entry = options->env; entry && *entry; entry++)
        require((strchr(*entry, '=') ? putenv((char *)*entry) : unsetenv(*entry)) == 0);
    if (options->prepare)
        options->prepare(parent, options->context);
    execvp(options->argv[0], (char *const *)options->argv);
    perror(options->argv[0]);
    _exit(127);
}

struct program *program_start(const struct program_options *options)
{
    struct program *program = calloc(1, sizeof *program);
    require(program);
    testing_defer(free, program);
    const char *folder = scratch_folder();
    program->out_path = scratch_write(folder, "stdout", "");
    program->err_path = scratch_write(folder, "stderr", "");
    program->child = child_start(execute, &(struct launch){options, program});
    return program;
}

struct program *program_finish(struct program *program)
{
    program->status = child_wait(program->child);
    program->out = scratch_read(program->out_path);
    program->err = scratch_read(program->err_path);
    return program;
}

struct program *program_run(const char *const *argv, const char *const *env)
{
    return program_finish(program_start(&(struct program_options){.argv = argv, .env = env}));
}

void program_check_status(const char *file, int line, const struct program *program, int expected)
{
    if (program->status != expected)
        testing_fail(file, line, "status %d, expected %d\n--- stdout\n%s--- stderr\n%s",
                     program->status, expected, program->out, program->err);
}
