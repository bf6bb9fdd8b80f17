/* A program on a pseudo-terminal, whose screen libvterm keeps. Results last until the test ends. */
#pragma once

#include "tests/support/daemon.h"

struct terminal;

/* Starts poolctl on a screen of 80 by 24, or skips the test where there is no /dev/pts. `setting`
 * is NULL, or one more variable for its environment. */
struct terminal *terminal_start(const struct daemon *daemon, const char *setting,
                                const char *const *arguments);
pid_t terminal_pid(const struct terminal *terminal);
void terminal_type(struct terminal *terminal, const char *keys);
void terminal_resize(struct terminal *terminal, int columns, int rows);
/* Waits until an extended regular expression matches the screen, in which ^ and $ are a line's ends
 * and no line ends in a space. Returns the screen. */
const char *terminal_await(struct terminal *terminal, const char *pattern);
/* The screen, as far as it has been read. */
const char *terminal_screen(const struct terminal *terminal);
/* Every byte that has been read. */
const char *terminal_bytes(const struct terminal *terminal);
/* Reads to the program's end, requires that it left the terminal's modes as it found them, and
 * returns its status. */
int terminal_finish(struct terminal *terminal);
/* Closes the terminal under the program, and returns its status. */
int terminal_hang_up(struct terminal *terminal);
