/* Turns the frames of a strict pool's stacks into functions and lines.
 *
 * A frame gains `function`, `file` and `line` as far as they are known, and `unresolved`, the
 * reason, if its line is not. Calls that were inlined at an address come before it, as further
 * frames with `inlined: true`. */
#pragma once

#include <jansson.h>

/* Rewrites every `stack` in a result, at any depth. */
void symbols_annotate(json_t *value);
