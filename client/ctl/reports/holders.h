/* Holders of slots that may have been handed on. A holder's own site is the slot's last step; the
 * steps before it go on lines of their own, below its row. */
#pragma once

#include "client/ctl/output/table.h"

/* "acquired", "received", "offered", "sent" or "shared". */
const char *journey_last_step(const json_t *holder);
/* True if the last step of any in the array is not an acquire. */
bool journey_any(const json_t *holders);
/* The title of the column of sites, by what journey_any() said. */
const char *journey_title(bool any);
/* Ends a row with the cells for the site and the holder. */
void journey_end_row(struct table *table, const json_t *holder, bool any);
void journey_add_earlier_steps(struct table *table, const json_t *holder);
/* Prints an array of holders. */
void journey_print_holders(FILE *out, const json_t *holders);
/* Prints an array of holders that each have a `reason`. */
void leaks_print_groups(FILE *out, const json_t *leaks);
/* Prints a result of the `leaks` request; nothing if it is empty. */
void leaks_print(FILE *out, const json_t *result);
