#include "proto/wire/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void write_string(FILE *out, const msgpack_object *object)
{
    fputc('"', out);
    for (uint32_t i = 0; object->type == MSGPACK_OBJECT_STR && i < object->via.str.size; i++) {
        unsigned char byte = (unsigned char)object->via.str.ptr[i];
        if (byte == '"' || byte == '\\')
            fprintf(out, "\\%c", byte);
        else if (byte < 0x20 || byte == 0x7f)
            fprintf(out, "\\u%04x", byte);
        else
            fputc_unlocked(byte, out);
    }
    fputc('"', out);
}

// NOLINTNEXTLINE(misc-no-recursion): frame_scan() bounds the depth
static void write_value(FILE *out, const msgpack_object *object)
{
    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        fputs(object->via.boolean ? "true" : "false", out);
        break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        fprintf(out, "%" PRIu64, object->via.u64);
        break;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        fprintf(out, "%" PRId64, object->via.i64);
        break;
    case MSGPACK_OBJECT_STR:
        write_string(out, object);
        break;
    case MSGPACK_OBJECT_ARRAY:
        fputc('[', out);
        for (uint32_t i = 0; i < object->via.array.size; i++) {
            fputs(i ? "," : "", out);
            write_value(out, &object->via.array.ptr[i]);
        }
        fputc(']', out);
        break;
    case MSGPACK_OBJECT_MAP:
        fputc('{', out);
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            fputs(i ? "," : "", out);
            write_string(out, &object->via.map.ptr[i].key);
            fputc(':', out);
            write_value(out, &object->via.map.ptr[i].val);
        }
        fputc('}', out);
        break;
    default:
        fputs("null", out);
    }
}

char *json_from_msgpack(const msgpack_object *object)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    write_value(out, object);
    int failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}
