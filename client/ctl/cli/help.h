/* Writes the help from the table of commands. */
#pragma once

#include "client/ctl/cli/command.h"

void help_tool(FILE *out, const struct command *const *commands);
void help_command(FILE *out, const struct command *command);
/* Prints the usage that follows an error in a command line. `command` may be NULL. */
void help_hint(const struct command *command);
