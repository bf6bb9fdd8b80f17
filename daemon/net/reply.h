/* Writes the msgpack-RPC envelope around a result or an error. */
#pragma once

#include "proto/wire/writer.h"

void reply_begin(struct writer *reply, uint32_t id);
void reply_finish(struct writer *reply);
void reply_error(struct writer *reply, uint32_t id, int code, const char *message,
                 const struct fields *more);
