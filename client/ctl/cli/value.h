/* Reads each kind of value from the command line, and puts it into a request. */
#pragma once

#include <poolclient.h>
#include <stdbool.h>

enum value_kind {
    VALUE_FLAG, /* The option takes no value, and is sent as true. */
    VALUE_TEXT, /* It may not be empty. */
    VALUE_COUNT,
    VALUE_DURATION, /* It is sent in milliseconds, and `never` is the longest. */
    VALUE_TIMEOUT,  /* It is a duration whose `never` is sent as -1. */
    VALUE_TIME,     /* It is a time or a duration ago, and is sent in Unix milliseconds. */
    VALUE_HANDLE,
    VALUE_EVENT,    /* It names a kind of audit event. */
    VALUE_SETTINGS, /* Each remaining operand is a KEY=VALUE. They are sent as a map. */
    VALUE_COMMAND,  /* It takes the rest of the command line, unparsed. */
};

struct parameter {
    const char *name; /* An option's is like "--since", and an operand's like "POOL". */
    enum value_kind kind;
    const char *placeholder; /* This stands for an option's value in the help. */
    const char *implied;     /* An option has this value if it is given without one. */
    const char *preset;      /* It has this value if it is not given. */
    const char *key;         /* The request gets the value under this key, unless that is NULL. */
    const char *method;      /* If the parameter is given, this replaces the command's method. */
    bool required;
    bool alone; /* It excludes the command's other parameters. */
    /* These three name another of the command's parameters. */
    const char *unless; /* Exactly one of the two must be given. */
    const char *excludes;
    const char *needs;
    const char *help;
};

struct value {
    bool given;
    const char *text;
    int64_t number;
    poold_handle handle;
    char **words; /* VALUE_SETTINGS and VALUE_COMMAND have these, up to a NULL. */
};

/* Prints an error and returns false if `text` is not of the parameter's kind. */
bool value_parse(const struct parameter *parameter, const char *text, struct value *value);
void value_send(const struct parameter *parameter, const struct value *value,
                poold_request *request);
