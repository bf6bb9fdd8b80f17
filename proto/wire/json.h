/* msgpack as JSON text, for the audit log and for the library, which may link nothing else. */
#pragma once

#include <msgpack.h>

/* One line, to free(); NULL if memory ran out. The object must have passed frame_scan(), and its
 * text be UTF-8. What JSON cannot hold becomes null. */
char *json_from_msgpack(const msgpack_object *object);
