/* Filters a packed report. It knows of clients only by the `uid` in the report. */
#include "daemon/audit/privacy.h"

#define KEY_SIZE 64

static const char *const private_lists[] = {"events", "leaks", "clients", NULL};
/* What is shown of a map that names another user: it says what the slots or the endpoint are like,
 * and nothing of who has them. A key that is not listed here is hidden. */
static const char *const public_keys[] = {
    "pool",     "channel",   "template", "slot",      "handle", "parent",    "state",
    "kept",     "reference", "count",    "bytes",     "age_ms", "oldest_ms", "waiting_ms",
    "acquired", "sent",      "depth",    "when_full", "lag",    "dropped",   NULL};

static bool is_among(const msgpack_object *key, const char *const *words)
{
    while (*words && !object_is_text(key, *words))
        words++;
    return *words;
}

/* Returns the uid that the object names, or -1. */
static int64_t uid_of(const msgpack_object *object)
{
    struct failure ignored;
    ignored.code = 0;
    return get_int(reader_of(object, "actor", &ignored), "uid", 0, UINT32_MAX, -1);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a writer can nest
static void copy(struct writer *shown, const char *key, const msgpack_object *object, uid_t viewer,
                 bool is_private)
{
    if (object->type == MSGPACK_OBJECT_ARRAY) {
        put_array(shown, key);
        for (uint32_t i = 0; i < object->via.array.size; i++)
            if (!is_private || uid_of(&object->via.array.ptr[i]) == viewer)
                copy(shown, NULL, &object->via.array.ptr[i], viewer, false);
        put_end(shown);
        return;
    }
    if (object->type != MSGPACK_OBJECT_MAP) {
        put_object(shown, key, object);
        return;
    }
    bool is_other = uid_of(object) >= 0 && uid_of(object) != viewer;
    put_map(shown, key);
    if (is_other) {
        put_text(shown, "site", "not recorded");
        put_text(shown, "missing", "hidden");
    }
    for (uint32_t i = 0; i < object->via.map.size; i++) {
        const msgpack_object_kv *pair = &object->via.map.ptr[i];
        char name[KEY_SIZE];
        struct failure ignored;
        ignored.code = 0;
        if ((!is_other || is_among(&pair->key, public_keys)) &&
            as_text(&pair->key, "key", name, sizeof name, &ignored))
            copy(shown, name, &pair->val, viewer, is_among(&pair->key, private_lists));
    }
    put_end(shown);
}

void privacy_filter(const struct writer *reply, uid_t viewer, struct writer *shown)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    writer_init(shown);
    if (!reply->failed &&
        msgpack_unpack_next(&unpacked, reply->bytes, reply->size, NULL) == MSGPACK_UNPACK_SUCCESS)
        copy(shown, NULL, &unpacked.data, viewer, false);
    else
        shown->failed = true;
    msgpack_unpacked_destroy(&unpacked);
}
