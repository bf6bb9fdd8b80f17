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
    const char *details; /* further lines for its --help */
    struct parameter parameters[PARAMETERS_MAX];
    struct example examples[EXAMPLES_MAX]; /* the first is also in the tool's --help */

    const char *method;
    bool slow;    /* the daemon answers when the work is done, so the wait has no bound */
    bool commits; /* that work may be committing memory, for which a terminal is shown progress */
    /* Optional: takes the place of invocation_ask(), to add to the result or to ask for more. */
    int (*gather)(const struct invocation *call, poold_client *client, json_t **result);
    /* Optional: adds advice to the complaint if the daemon answers POOLD_E_BUSY. */
    void (*explain_busy)(const struct invocation *call);
    /* Prints the result as text; --json prints it as it is. */
    void (*show)(const struct invocation *call, const json_t *result);
    /* Optional: true if the result calls for exit status 1. */
    bool (*has_findings)(const struct invocation *call, const json_t *result);
    /* Optional: takes the place of command_report(), and returns the exit status. */
    int (*run)(const struct invocation *call);
};

/* A command line that has been checked against the table. */
struct invocation {
    const struct command *command; /* NULL for the tool's own --help and --version */
    const char *socket;
    bool json;
    bool help;
    bool version;
    struct value values[PARAMETERS_MAX]; /* in the order of the command's parameters */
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

/* The value of the parameter with this name, which the command must have. */
const struct value *invocation_value(const struct invocation *call, const char *name);
bool invocation_has(const struct invocation *call, const char *name);
/* The command's `method`, with every given parameter that has a `key`. */
poold_request *invocation_request(const struct invocation *call);
/* Sends that request. Returns the exit status. */
int invocation_ask(const struct invocation *call, poold_client *client, json_t **result);
/* A command line for the reader to paste, which names the same daemon as this one did. */
struct strbuf invocation_hint(const struct invocation *call, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* Sends the command's request and prints the result. Returns the exit status. */
int command_report(const struct invocation *call, int wait_ms);
/* Returns the POOL operand, or NULL if the command has none or it was left out. */
const char *invocation_pool(const struct invocation *call);
