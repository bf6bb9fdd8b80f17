/* Audit events as text: a headline that says what happened, then a line for each piece of evidence.
 * A kind of event that is not in the table here is still shown, with its plain keys. */
#pragma once

#include "client/ctl/output/print.h"

/* The known kinds, up to a NULL. */
const char *event_name(size_t index);
/* True for the kinds that show a client's bug, other than a leak. */
bool event_is_misuse(const char *name);
enum tone event_tone(const json_t *event);
struct strbuf event_headline(const json_t *event);
void event_print(FILE *out, const json_t *event, bool with_time);
/* "2 leaked slots, 1 overrun" from an object of counts by name, without the zeros. */
struct strbuf event_counts(const json_t *counts);
