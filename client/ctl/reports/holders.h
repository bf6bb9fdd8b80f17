/* Prints who holds slots, and their provenance. A holder's own site is the slot's last step. If the
 * slot was handed off, the earlier steps go on lines of their own, below the holder's row. */
#pragma once

#include "client/ctl/output/table.h"

/* Returns "acquired", "received", "offered", "sent" or "shared". */
const char *holder_last_step(const json_t *holder);
/* Returns true if the last step of any in the array is not an acquire. */
bool holders_any_handed_off(const json_t *holders);
/* Returns the title for the column of sites, given the result of holders_any_handed_off(). */
const char *holders_site_title(bool handed_off);
/* Ends a row with the cells for the site and the holder. */
void holder_end_row(struct table *table, const json_t *holder, bool handed_off);
void holder_add_provenance(struct table *table, const json_t *holder);

enum holders_layout {
    HOLDERS_OF_POOL,
    HOLDERS_OF_LEAKS,
    HOLDERS_RECLAIMED,
};

void holders_print(FILE *out, const json_t *holders, enum holders_layout layout);
/* Prints a result of the `leaks` request, or nothing if it is empty. */
void leaks_print(FILE *out, const json_t *result);
