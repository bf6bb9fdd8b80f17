#include "tests/ctl/support/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <vterm.h>

#include "tests/support/await.h"
#include "tests/support/scratch.h"

struct terminal {
    int master;
    struct termios modes; /* at the start */
    struct program *program;
    VTerm *emulator;
    char *bytes;
    size_t length;
};

static void destroy(void *object)
{
    struct terminal *terminal = object;
    if (terminal->master >= 0)
        close(terminal->master);
    vterm_free(terminal->emulator);
    free(terminal->bytes);
    free(terminal);
}

static void attach(struct child *parent, void *path)
{
    (void)parent;
    require(setsid() > 0);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    for (int standard = 0; standard < 3; standard++)
        require(fd >= 0 && dup2(fd, standard) == standard);
}

struct terminal *terminal_start(const struct daemon *daemon, const char *setting,
                                const char *const *arguments)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0)
        skip();
    struct terminal *terminal = malloc(sizeof *terminal);
    require(terminal);
    *terminal = (struct terminal){.master = master, .emulator = vterm_new(24, 80)};
    testing_defer(destroy, terminal);
    require(unlockpt(master) == 0 && tcgetattr(master, &terminal->modes) == 0);
    vterm_set_utf8(terminal->emulator, true);
    vterm_screen_enable_altscreen(vterm_obtain_screen(terminal->emulator), true);
    vterm_screen_reset(vterm_obtain_screen(terminal->emulator), true);
    terminal_resize(terminal, 80, 24);

    const char *argv[16] = {build_path("poolctl"), "--socket", daemon->socket};
    for (size_t i = 0; arguments[i]; i++) {
        require(i + 4 < COUNT_OF(argv));
        argv[i + 3] = arguments[i];
    }
    terminal->program = program_start(&(struct program_options){
        .argv = argv,
        .env = WORDS("TERM=screen", "NO_COLOR", "LINES", "COLUMNS", setting),
        .prepare = attach,
        .context = ptsname(master)});
    return terminal;
}

pid_t terminal_pid(const struct terminal *terminal)
{
    return terminal->program->child->pid;
}

void terminal_type(struct terminal *terminal, const char *keys)
{
    require(write(terminal->master, keys, strlen(keys)) == (ssize_t)strlen(keys));
}

void terminal_resize(struct terminal *terminal, int columns, int rows)
{
    struct winsize size = {.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};
    vterm_set_size(terminal->emulator, rows, columns);
    require(ioctl(terminal->master, TIOCSWINSZ, &size) == 0);
}

/* False once the program has closed its side. */
static bool read_some(struct terminal *terminal, int64_t deadline, const char *awaited)
{
    char bytes[16384];
    int64_t left = deadline - now_ms();
    if (left <= 0 || poll(&(struct pollfd){terminal->master, POLLIN, 0}, 1, (int)left) == 0)
        FAIL("waited in vain for %s on this screen:\n%s", awaited, terminal_screen(terminal));
    ssize_t count = read(terminal->master, bytes, sizeof bytes);
    if (count <= 0)
        return false;
    vterm_input_write(terminal->emulator, bytes, (size_t)count);
    char *all = realloc(terminal->bytes, terminal->length + (size_t)count + 1);
    require(all);
    memcpy(all + terminal->length, bytes, (size_t)count);
    terminal->length += (size_t)count;
    all[terminal->length] = '\0';
    terminal->bytes = all;
    return true;
}

const char *terminal_screen(const struct terminal *terminal)
{
    int rows, columns;
    vterm_get_size(terminal->emulator, &rows, &columns);
    size_t room = (size_t)columns * 4;
    char *text = text_of("%*s", rows * ((int)room + 1), "");
    char *end = text;
    for (int row = 0; row < rows; row++) {
        VTermRect line = {.start_row = row, .end_row = row + 1, .end_col = columns};
        end += vterm_screen_get_text(vterm_obtain_screen(terminal->emulator), end, room, line);
        while (end > text && end[-1] == ' ')
            end--;
        *end++ = '\n';
    }
    *end = '\0';
    return text;
}

static bool matches(const char *text, const char *pattern)
{
    regex_t compiled;
    require(regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) == 0);
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

const char *terminal_await(struct terminal *terminal, const char *pattern)
{
    int64_t deadline = now_ms() + AWAIT_MS;
    while (!matches(terminal_screen(terminal), pattern)) {
        if (!read_some(terminal, deadline, pattern))
            FAIL("it ended without %s on this screen:\n%s", pattern, terminal_screen(terminal));
    }
    return terminal_screen(terminal);
}

const char *terminal_bytes(const struct terminal *terminal)
{
    return text_of("%s", terminal->bytes ? terminal->bytes : "");
}

int terminal_finish(struct terminal *terminal)
{
    int64_t deadline = now_ms() + AWAIT_MS;
    while (read_some(terminal, deadline, "its end"))
        continue;
    struct termios modes;
    require(tcgetattr(terminal->master, &modes) == 0);
    assert_int_equal(modes.c_lflag, terminal->modes.c_lflag);
    assert_int_equal(modes.c_oflag, terminal->modes.c_oflag);
    return program_finish(terminal->program)->status;
}

int terminal_hang_up(struct terminal *terminal)
{
    close(terminal->master);
    terminal->master = -1;
    return program_finish(terminal->program)->status;
}
