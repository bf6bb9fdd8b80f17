/* Reads typed values out of a msgpack map.
 *
 * The first wrong or missing value fills the failure, and later reads give their fallbacks, so a
 * caller reads everything and checks once. nil is the same as absent. */
#pragma once

#include <msgpack.h>
#include <stdbool.h>

#include "proto/wire/errors.h"

struct reader {
    const msgpack_object *map; /* NULL reads as empty */
    struct failure *failure;
};

/* Reads `object` as a map. A failure's message calls it `what`. */
struct reader reader_of(const msgpack_object *object, const char *what, struct failure *failure);
/* Returns NULL if the key is absent. */
const msgpack_object *get_object(struct reader reader, const char *key);
/* Fails if the key is absent. */
void get_required(struct reader reader, const char *key);
uint64_t get_uint(struct reader reader, const char *key, uint64_t least, uint64_t most,
                  uint64_t fallback);
int64_t get_int(struct reader reader, const char *key, int64_t least, int64_t most,
                int64_t fallback);
bool get_bool(struct reader reader, const char *key);
/* Copies text, and fails if it does not fit `out`. Returns NULL if the key is absent. */
const char *get_text(struct reader reader, const char *key, char *out, size_t size);
/* Copies text, cut to fit `out`. Returns NULL if the key is absent. */
const char *get_cut_text(struct reader reader, const char *key, char *out, size_t size);
/* These three return an empty value if the key is absent. */
msgpack_object_array get_array(struct reader reader, const char *key, size_t most);
msgpack_object_bin get_bytes(struct reader reader, const char *key);
struct reader get_map(struct reader reader, const char *key);

/* These read one object, which a failure's message calls `what`. A handle may be decimal text. */
uint64_t as_handle(const msgpack_object *object, const char *what, struct failure *failure);
const char *as_text(const msgpack_object *object, const char *what, char *out, size_t size,
                    struct failure *failure);
bool object_is_text(const msgpack_object *object, const char *text);
