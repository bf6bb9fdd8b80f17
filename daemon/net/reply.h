/* Writes the msgpack-RPC envelope around a result or an error, and keeps a reply within what the
 * library reads. Released libraries have LIMIT_DEPTH, LIMIT_KEYS and LIMIT_REPLY_BYTES compiled in,
 * and break their connection on a reply that is beyond them. */
#pragma once

#include "proto/wire/writer.h"

void reply_begin(struct writer *reply, uint32_t id);
void reply_finish(struct writer *reply);
void reply_error(struct writer *reply, uint32_t id, int code, const char *message,
                 const struct fields *more);

/* Makes a finished reply pass the library's scan. What is nested too deep is left out. Returns
 * false if the reply could not be made to fit, and is now a `limit` error for the same request. */
bool reply_fit(struct writer *reply, uint32_t id);
