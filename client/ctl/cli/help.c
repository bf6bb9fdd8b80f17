#include "client/ctl/cli/help.h"

#include <string.h>

#include "client/ctl/output/table.h"

static struct strbuf describe_parameter(const struct parameter *parameter)
{
    if (parameter->kind == VALUE_COMMAND || parameter->kind == VALUE_SETTINGS)
        return strbuf_of("%s...", parameter->name);
    if (parameter->implied)
        return strbuf_of("%s[=%s]", parameter->name, parameter->placeholder);
    if (parameter->placeholder)
        return strbuf_of("%s %s", parameter->name, parameter->placeholder);
    return strbuf_of("%s", parameter->name);
}

static bool is_alternative(const struct command *command, const struct parameter *parameter)
{
    for (size_t i = 0; i < command_parameter_count(command); i++) {
        const char *unless = command->parameters[i].unless;
        if (unless && strcmp(unless, parameter->name) == 0)
            return true;
    }
    return false;
}

static struct strbuf synopsis(const struct command *command, bool with_options)
{
    struct strbuf line = strbuf_of("%s", command->name);
    for (size_t i = 0; i < command_parameter_count(command); i++) {
        const struct parameter *parameter = &command->parameters[i];
        if ((parameter_is_option(parameter) && !with_options) || is_alternative(command, parameter))
            continue;
        if (parameter->kind == VALUE_COMMAND)
            strbuf_add(&line, " ", "--");
        if (parameter->unless)
            strbuf_add(&line, " ", "%s|%s", parameter->name, parameter->unless);
        else
            strbuf_add(&line, " ", parameter->required ? "%s" : "[%s]",
                       describe_parameter(parameter).text);
    }
    return line;
}

static struct table *begin_section(FILE *out, const char *title)
{
    print_newline(out);
    print_line(out, "%s:", title);
    return table_new(out, 2, "|");
}

static void add_parameters(struct table *table, const struct parameter *parameters, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        table_text(table, describe_parameter(&parameters[i]).text);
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
    print_line(out, "Usage: poolctl [--socket PATH] COMMAND [ARGUMENTS] [--json]");
    print_newline(out);
    print_line(out,
               "Shows what a poold daemon's pools hold and who misuses them, and manages them.");

    struct table *table = begin_section(out, "Commands");
    for (const struct command *const *command = commands; *command; command++) {
        table_text(table, synopsis(*command, false).text);
        table_text(table, (*command)->summary);
    }
    table_finish(table);

    table = begin_section(out, "Options, before or after the command");
    add_parameters(table, global_options, GLOBAL_COUNT);
    table_finish(table);

    table = begin_section(out, "Examples");
    for (const struct command *const *command = commands; *command; command++)
        add_examples(table, (*command)->examples, 1);
    table_finish(table);

    print_newline(out);
    print_line(out, "Exit status: 0 fine, 1 refused or findings, 2 usage, 3 no daemon.");
    print_line(out, "\"poolctl COMMAND --help\" has a command's options and more examples.");
}

void help_command(FILE *out, const struct command *command)
{
    print_line(out, "Usage: poolctl %s", synopsis(command, true).text);
    print_newline(out);
    print_line(out, "%s.", command->summary);
    if (command->details)
        fprintf(out, "\n%s\n", command->details);

    struct table *table = begin_section(out, "Arguments");
    add_parameters(table, command->parameters, command_parameter_count(command));
    add_parameters(table, global_options, GLOBAL_HELP);
    table_finish(table);

    table = begin_section(out, "Examples");
    add_examples(table, command->examples, EXAMPLES_MAX);
    table_finish(table);
}

void help_hint(const struct command *command)
{
    if (command)
        print_line(stderr, "Usage: poolctl %s", synopsis(command, true).text);
    print_line(stderr, "Try \"poolctl %s%s--help\".", command ? command->name : "",
               command ? " " : "");
}
