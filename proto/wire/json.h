/* Turns msgpack into JSON, for the audit log and for the library, which links no JSON library. */
#pragma once

#include <msgpack.h>

/* Returns one line for the caller to free(), or NULL if memory ran out. The object must have passed
 * frame_scan(), and its text must be UTF-8. What JSON cannot hold becomes null. */
char *json_from_msgpack(const msgpack_object *object);
