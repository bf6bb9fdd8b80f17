#include "client/ctl/cli/arguments.h"

#include <ctype.h>
#include <string.h>

#include "proto/base/suggest.h"

struct parser {
    const struct command *const *commands;
    struct invocation *call;
    struct value globals[GLOBAL_COUNT];
    char **next;     /* These words have not been read yet. */
    char **settings; /* The next KEY=VALUE is stored here, over a word that has been read. */
    bool options_ended;
};

static bool take_command(struct parser *parser, const char *word)
{
    if (strcmp(word, "help") == 0) {
        parser->globals[GLOBAL_HELP].given = true;
        return true;
    }
    struct suggestion suggestion = {.typed = word};
    for (const struct command *const *command = parser->commands; *command; command++) {
        if (strcmp((*command)->name, word) == 0) {
            parser->call->command = *command;
            return true;
        }
        suggestion_offer(&suggestion, (*command)->name);
    }
    print_error("unknown command \"%s\"%s", word, suggestion_text(&suggestion).text);
    return false;
}

static const struct parameter *find_option(struct parser *parser, const char *name,
                                           struct value **value)
{
    const struct command *command = parser->call->command;
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < GLOBAL_COUNT + command_parameter_count(command); i++) {
        bool global = i < GLOBAL_COUNT;
        const struct parameter *option =
            global ? &global_options[i] : &command->parameters[i - GLOBAL_COUNT];
        if (!parameter_is_option(option))
            continue;
        if (strcmp(option->name, name) == 0) {
            *value = global ? &parser->globals[i] : &parser->call->values[i - GLOBAL_COUNT];
            return option;
        }
        suggestion_offer(&suggestion, option->name);
    }
    if (command)
        print_error("%s has no option \"%s\"%s", command->name, name,
                    suggestion_text(&suggestion).text);
    else if (suggestion.best)
        print_error("unknown option \"%s\"%s", name, suggestion_text(&suggestion).text);
    else
        print_error("unknown option \"%s\"; a command's own options come after it", name);
    return NULL;
}

/* Returns the value of an option that was written without "=", or NULL if it lacks one. */
static const char *take_detached_value(struct parser *parser, const struct parameter *option)
{
    const char *word = *parser->next;
    if (option->implied && !(word && isdigit((unsigned char)*word)))
        return option->implied;
    if (!word || strncmp(word, "--", 2) == 0)
        return NULL;
    return *parser->next++;
}

static bool take_option(struct parser *parser, const char *word)
{
    size_t length = strcspn(word, "=");
    struct strbuf name = strbuf_of("%.*s", (int)length, word);
    struct value *value = NULL;
    const struct parameter *option =
        find_option(parser, strcmp(word, "-h") == 0 ? "--help" : name.text, &value);
    if (!option)
        return false;

    const char *text = word[length] ? word + length + 1 : NULL;
    bool repeated = value->given;
    value->given = true;
    if (option->kind == VALUE_FLAG) {
        if (text)
            print_error("%s takes no value", option->name);
        return !text;
    }
    if (repeated) {
        print_error("%s is given twice", option->name);
        return false;
    }
    if (!text)
        text = take_detached_value(parser, option);
    if (!text)
        print_error("%s needs a value: %s %s", option->name, option->name, option->placeholder);
    return text && value_parse(option, text, value);
}

static bool take_words(struct parser *parser, const struct parameter *operand, char *word,
                       struct value *value)
{
    if (operand->kind == VALUE_COMMAND) {
        value->words = parser->next - 1;
        while (*parser->next)
            parser->next++;
    } else if (operand->kind == VALUE_SETTINGS) {
        if (!value->given)
            value->words = parser->settings;
        *parser->settings++ = word;
        *parser->settings = NULL;
    }
    value->given = true;
    return value_parse(operand, word, value);
}

static bool take_operand(struct parser *parser, char *word)
{
    const struct command *command = parser->call->command;
    size_t count = command_parameter_count(command);
    /* A name never contains "=", so a word that does is a setting, never an earlier operand. */
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        if (command->parameters[i].kind == VALUE_SETTINGS && strchr(word, '='))
            first = i;
    }
    for (size_t i = first; i < count; i++) {
        const struct parameter *operand = &command->parameters[i];
        struct value *value = &parser->call->values[i];
        if (!parameter_is_option(operand) && (!value->given || operand->kind == VALUE_SETTINGS))
            return take_words(parser, operand, word, value);
    }
    print_error("unexpected argument \"%s\" for %s", word, command->name);
    return false;
}

static bool take_word(struct parser *parser)
{
    char *word = *parser->next++;
    if (!parser->options_ended && strcmp(word, "--") == 0) {
        parser->options_ended = true;
        return true;
    }
    if (!parser->options_ended && word[0] == '-' && word[1])
        return take_option(parser, word);
    if (!parser->call->command)
        return take_command(parser, word);
    return take_operand(parser, word);
}

static bool check_absent(const struct invocation *call, const struct parameter *parameter)
{
    if (parameter->required)
        print_error("%s needs %s: %s", call->command->name, parameter->name, parameter->help);
    else if (parameter->unless && !invocation_has(call, parameter->unless))
        print_error("%s needs %s or %s", call->command->name, parameter->name, parameter->unless);
    else
        return true;
    return false;
}

static bool check_given(const struct invocation *call, const struct parameter *parameter)
{
    if (parameter->needs && !invocation_has(call, parameter->needs)) {
        print_error("%s needs %s", parameter->name, parameter->needs);
        return false;
    }
    const char *conflicting = parameter->unless ? parameter->unless : parameter->excludes;
    for (size_t i = 0; i < command_parameter_count(call->command); i++) {
        const struct parameter *other = &call->command->parameters[i];
        bool excluded = parameter->alone || (conflicting && strcmp(conflicting, other->name) == 0);
        if (other != parameter && excluded && call->values[i].given) {
            print_error("%s cannot be combined with %s", parameter->name, other->name);
            return false;
        }
    }
    return true;
}

static bool finish(struct invocation *call)
{
    for (size_t i = 0; i < command_parameter_count(call->command); i++) {
        const struct parameter *parameter = &call->command->parameters[i];
        struct value *value = &call->values[i];
        if (value->given && !check_given(call, parameter))
            return false;
        if (!value->given && !check_absent(call, parameter))
            return false;
        if (!value->given && parameter->preset)
            value_parse(parameter, parameter->preset, value);
    }
    return true;
}

bool arguments_parse(const struct command *const *commands, char **argv, struct invocation *call)
{
    struct parser parser = {commands, call, .next = argv + (*argv != NULL), .settings = argv};
    while (*parser.next) {
        if (!take_word(&parser))
            return false;
    }
    call->socket = parser.globals[GLOBAL_SOCKET].text;
    call->json = parser.globals[GLOBAL_JSON].given;
    call->help = parser.globals[GLOBAL_HELP].given;
    call->version = parser.globals[GLOBAL_VERSION].given;
    return call->help || call->version || !call->command || finish(call);
}
