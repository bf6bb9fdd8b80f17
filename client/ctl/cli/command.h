/* Describes a command as data, which drives parsing, validation, help and dispatch.
 *
 * To add a command, define a `struct command` in commands/ and name it in main.c. One that is a
 * single request needs only `method`, a `key` for each parameter and `show`, as in create.c. */
#pragma once

#include "client/ctl/cli/value.h"
#include "client/ctl/output/print.h"

#define PARAMETERS_MAX 8
#define EXAMPLES_MAX 4

struct example {
    const char *arguments;
    const char *purpose;
};

struct invocation;

struct command {
    const char *name;
    const char *summary;
    const char *details; /* These lines follow the summary in its --help. */
    struct parameter parameters[PARAMETERS_MAX];
    struct example examples[EXAMPLES_MAX]; /* The first is also in poolctl's own --help. */

    const char *method;
    bool slow;    /* The daemon answers when the work is done, so there is no time limit. */
    bool commits; /* A slow command may commit memory, and a terminal then shows progress. */
    /* If set, this replaces invocation_ask(), to add to the result or to ask for more. */
    int (*gather)(const struct invocation *call, poold_client *client, json_t **result);
    /* If set, this adds advice to the error when the daemon answers POOLD_E_BUSY. */
    void (*explain_busy)(const struct invocation *call);
    /* This prints the result as text. With --json it is not called. */
    void (*show)(const struct invocation *call, const json_t *result);
    /* If set, this returns true when the result calls for exit status 1. */
    bool (*has_findings)(const struct invocation *call, const json_t *result);
    /* If set, this replaces command_report(), and returns the exit status. */
    int (*run)(const struct invocation *call);
};

/* This is a command line that has been checked against its command. */
struct invocation {
    const struct command *command; /* This is NULL for poolctl's own --help and --version. */
    const char *socket;
    bool json;
    bool help;
    bool version;
    struct value values[PARAMETERS_MAX]; /* These follow the command's parameters. */
};

enum {
    GLOBAL_SOCKET,
    GLOBAL_JSON,
    GLOBAL_HELP,
    GLOBAL_VERSION,
    GLOBAL_COUNT
};
extern const struct parameter global_options[GLOBAL_COUNT];

size_t command_parameter_count(const struct command *command);
bool parameter_is_option(const struct parameter *parameter);

/* Returns the value of the parameter with this name, which the command must have. */
const struct value *invocation_value(const struct invocation *call, const char *name);
bool invocation_has(const struct invocation *call, const char *name);
/* Builds the command's request, with every given parameter that has a `key`. */
poold_request *invocation_request(const struct invocation *call);
/* Sends that request, and returns the exit status. */
int invocation_ask(const struct invocation *call, poold_client *client, json_t **result);
/* Returns a command line for the user to paste, which names the same daemon as this one did. */
struct strbuf invocation_hint(const struct invocation *call, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* Connects within `wait_ms`, gathers the result and prints it. Returns the exit status. */
int command_report(const struct invocation *call, int wait_ms);
/* Returns the POOL operand, or NULL if the command has none or it was left out. */
const char *invocation_pool(const struct invocation *call);
