/* Reads a command line against the table of commands. Options may come anywhere before `--` or the
 * start of a VALUE_COMMAND, as `--name VALUE` or `--name=VALUE`, and only once. */
#pragma once

#include "client/ctl/cli/command.h"

/* Prints an error and returns false on a mistake. Rearranges argv, which `call` points into. */
bool arguments_parse(const struct command *const *commands, char **argv, struct invocation *call);
