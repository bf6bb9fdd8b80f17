/* Prints an audit event as a headline, and then a line for each piece of evidence. An event of an
 * unknown kind is still shown, with those of its keys that hold text or numbers. */
#pragma once

#include "client/ctl/output/print.h"

/* Returns the name of a known kind, or NULL past the last. */
const char *event_name(size_t index);
/* Returns true for the kinds that show a client's bug, other than a leak. */
bool event_is_misuse(const char *name);
enum tone event_tone(const json_t *event);
struct strbuf event_headline(const json_t *event);
void event_print(FILE *out, const json_t *event, bool with_time);
/* Writes "2 leaked slots, 1 overrun" from an object of counts by name, leaving out zeros. */
struct strbuf event_counts(const json_t *counts);
