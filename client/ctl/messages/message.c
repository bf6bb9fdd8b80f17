#include "client/ctl/messages/message.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/ctl/requests/daemon.h"

#define FIRST_READ_BYTES ((size_t)65536)

void message_free(struct message *message)
{
    free(message->bytes);
}

static void make_room(struct message *message, size_t size)
{
    if (size <= message->capacity)
        return;
    message->bytes = allocated(realloc(message->bytes, size));
    message->capacity = size;
}

int message_take(struct message *message, poold_client *client, const poold_message *arrived,
                 size_t most)
{
    const poold_slot *slot = &arrived->slot;
    message->is_empty = !slot->handle;
    message->tag = slot->tag;
    message->length = slot->size;
    message->copied = MIN(slot->size, most);
    message->header_size = arrived->header_size;
    memcpy(message->header, arrived->header, arrived->header_size);
    message->sequence = arrived->sequence;
    message->sender = arrived->sender;
    message->sent_ns = arrived->sent_ns;
    make_room(message, message->copied);
    if (message->copied)
        memcpy(message->bytes, slot->data, message->copied);
    /* If the slot was revoked, the copy cannot be trusted. */
    return slot->handle ? daemon_report_error(poold_release(client, slot->handle)) : STATUS_OK;
}

bool message_read(struct message *message, const struct stream *input, size_t most)
{
    for (size_t wanted = 0, got = 0; got == wanted && message->length < most;) {
        wanted = MAX(message->length, FIRST_READ_BYTES);
        wanted = MIN(wanted, most - message->length);
        make_room(message, message->length + wanted);
        int error = stream_read(input, message->bytes + message->length, wanted, &got);
        message->copied = message->length += got;
        if (error) {
            print_error("cannot read %s: %s", input->name, strerror(error));
            return false;
        }
    }
    return true;
}

static void write_hex(char *text, const unsigned char *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < length; i++) {
        *text++ = digits[bytes[i] >> 4];
        *text++ = digits[bytes[i] & 15];
    }
    *text = '\0';
}

struct strbuf hex_of(const unsigned char *bytes, size_t length)
{
    struct strbuf hex;
    write_hex(hex.text, bytes, MIN(length, HEX_BYTES_MAX));
    return hex;
}

json_t *hex_json(const unsigned char *bytes, size_t length)
{
    char *text = allocated(malloc(2 * length + 1));
    write_hex(text, bytes, length);
    json_t *json = allocated(json_string_nocheck(text));
    free(text);
    return json;
}

json_t *message_json(const struct message *message)
{
    json_t *json =
        allocated(json_pack("{s:I, s:b, s:s, s:s}", "bytes", (json_int_t)message->length, "empty",
                            message->is_empty, "tag", strbuf_of("%" PRIu64, message->tag).text,
                            "header", hex_of(message->header, message->header_size).text));
    if (message->sequence) {
        json_object_set_new(json, "sequence", json_integer((json_int_t)message->sequence));
        json_object_set_new(json, "dropped", json_integer((json_int_t)message->dropped));
    }
    if (message->sent_ns)
        json_object_set_new(json, "sent_ns", json_integer(message->sent_ns));
    return json;
}
