#include "daemon/net/reply.h"

#include "proto/base/text.h"
#include "proto/wire/errors.h"

static void begin_envelope(struct writer *reply, uint32_t id)
{
    writer_init(reply);
    put_array(reply, NULL);
    put_uint(reply, NULL, 1);
    put_uint(reply, NULL, id);
}

void reply_begin(struct writer *reply, uint32_t id)
{
    begin_envelope(reply, id);
    put_nil(reply, NULL);
    put_map(reply, NULL);
}

void reply_finish(struct writer *reply)
{
    put_end(reply);
    put_end(reply);
}

void reply_error(struct writer *reply, uint32_t id, int code, const char *message,
                 const struct fields *more)
{
    char clean[sizeof(struct failure)];
    begin_envelope(reply, id);
    put_map(reply, NULL);
    put_text(reply, "code", error_code(code));
    put_text(reply, "message", text_clean(clean, sizeof clean, message));
    put_fields(reply, more);
    put_end(reply);
    put_nil(reply, NULL);
    put_end(reply);
}
