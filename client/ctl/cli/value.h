/* How each kind of value is read from the command line, and put into a request. */
#pragma once

#include <poolclient.h>
#include <stdbool.h>

enum value_kind {
    VALUE_FLAG,     /* an option without a value; sent as true */
    VALUE_TEXT,     /* anything but "" */
    VALUE_COUNT,    /* of slots */
    VALUE_DURATION, /* sent in milliseconds */
    VALUE_TIMEOUT,
    VALUE_TIME, /* a time, or a duration ago; sent in Unix milliseconds */
    VALUE_HANDLE,
    VALUE_EVENT,    /* the name of a kind of event */
    VALUE_SETTINGS, /* the remaining operands, each KEY=VALUE; sent as a map of text */
    VALUE_COMMAND,  /* the rest of the command line, untouched */
};

struct parameter {
    const char *name; /* "--since" for an option, "POOL" for an operand */
    enum value_kind kind;
    const char *placeholder; /* an option's value, in the help */
    const char *implied;     /* an option's value when it is given without one */
    const char *preset;      /* its value when it is not given */
    const char *key; /* the request's argument; NULL if the command reads the value itself */
    const char *method;
    bool required;
    bool alone; /* excludes the command's other parameters */
    /* These three name another of the command's parameters. */
    const char *unless; /* it takes this one's place: exactly one of the two is given */
    const char *excludes;
    const char *needs;
    const char *help;
};

struct value {
    bool given;
    const char *text;
    int64_t number;
    poold_handle handle;
    char **words; /* of VALUE_SETTINGS and VALUE_COMMAND, up to a NULL */
};

/* Complains and returns false if `text` is not of the parameter's kind. */
bool value_parse(const struct parameter *parameter, const char *text, struct value *value);
void value_send(const struct parameter *parameter, const struct value *value,
                poold_request *request);
