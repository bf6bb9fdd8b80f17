#include "client/ctl/cli/help.h"

#include <string.h>

#include "client/ctl/output/table.h"

static struct phrase spell(const struct parameter *parameter)
{
    if (parameter->kind == VALUE_COMMAND || parameter->kind == VALUE_SETTINGS)
        return phrase_of("%s...", parameter->name);
    if (parameter->implied)
        return phrase_of("%s[=%s]", parameter->name, parameter->placeholder);
    if (parameter->placeholder)
        return phrase_of("%s %s", parameter->name, parameter->placeholder);
    return phrase_of("%s", parameter->name);
}

static bool stands_in(const struct command *command, const struct parameter *parameter)
{
    for (size_t i = 0; i < command_parameter_count(command); i++) {
        const char *unless = command->parameters[i].unless;
        if (unless && strcmp(unless, parameter->name) == 0)
            return true;
    }
    return false;
}

static struct phrase synopsis(const struct command *command, bool with_options)
{
    struct phrase line = phrase_of("%s", command->name);
    for (size_t i = 0; i < command_parameter_count(command); i++) {
        const struct parameter *parameter = &command->parameters[i];
        if ((parameter_is_option(parameter) && !with_options) || stands_in(command, parameter))
            continue;
        if (parameter->kind == VALUE_COMMAND)
            phrase_add(&line, " ", "--");
        if (parameter->unless)
            phrase_add(&line, " ", "%s|%s", parameter->name, parameter->unless);
        else
            phrase_add(&line, " ", parameter->required ? "%s" : "[%s]", spell(parameter).text);
    }
    return line;
}

static struct table *section(FILE *out, const char *title)
{
    text_gap(out);
    text_line(out, "%s:", title);
    return table_new(out, 2, "|");
}

static void add_parameters(struct table *table, const struct parameter *parameters, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        table_text(table, spell(&parameters[i]).text);
        table_text(table, parameters[i].help);
    }
}

static void add_examples(struct table *table, const struct example *examples, size_t count)
{
    for (size_t i = 0; i < count && examples[i].arguments; i++) {
        table_cell(table, "poolctl %s", examples[i].arguments);
        table_cell(table, "# %s", examples[i].purpose);
    }
}

void help_tool(FILE *out, const struct command *const *commands)
{
    text_line(out, "Usage: poolctl [--socket PATH] COMMAND [ARGUMENTS] [--json]");
    text_gap(out);
    text_line(out,
              "Shows what a poold daemon's pools hold and who misuses them, and manages them.");

    struct table *table = section(out, "Commands");
    for (const struct command *const *command = commands; *command; command++) {
        table_text(table, synopsis(*command, false).text);
        table_text(table, (*command)->summary);
    }
    table_finish(table);

    table = section(out, "Options, before or after the command");
    add_parameters(table, global_options, GLOBAL_COUNT);
    table_finish(table);

    table = section(out, "Examples");
    for (const struct command *const *command = commands; *command; command++)
        add_examples(table, (*command)->examples, 1);
    table_finish(table);

    text_gap(out);
    text_line(out, "Exit status: 0 fine, 1 refused or findings, 2 usage, 3 no daemon.");
    text_line(out, "\"poolctl COMMAND --help\" has a command's options and more examples.");
}

void help_command(FILE *out, const struct command *command)
{
    text_line(out, "Usage: poolctl %s", synopsis(command, true).text);
    text_gap(out);
    text_line(out, "%s.", command->summary);
    if (command->details)
        fprintf(out, "\n%s\n", command->details);

    struct table *table = section(out, "Arguments");
    add_parameters(table, command->parameters, command_parameter_count(command));
    add_parameters(table, global_options, GLOBAL_HELP);
    table_finish(table);

    table = section(out, "Examples");
    add_examples(table, command->examples, EXAMPLES_MAX);
    table_finish(table);
}

void help_hint(const struct command *command)
{
    if (command)
        text_line(stderr, "Usage: poolctl %s", synopsis(command, true).text);
    text_line(stderr, "Try \"poolctl %s%s--help\".", command ? command->name : "",
              command ? " " : "");
}
