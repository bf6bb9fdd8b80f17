/* How each kind of value is read from the command line, and put into a request. */
#pragma once

#include "client/ctl/cli/command.h"

/* Complains and returns false if `text` is not of the parameter's kind. */
bool value_parse(const struct parameter *parameter, const char *text, struct value *value);
void value_send(const struct parameter *parameter, const struct value *value,
                poold_request *request);
