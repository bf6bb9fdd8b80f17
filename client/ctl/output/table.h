/* Prints aligned columns. Cells are added row by row, and are escaped on the way in. */
#pragma once

#include "client/ctl/output/print.h"

#define TABLE_COLUMNS_MAX 16

struct table;

/* `columns` holds the titles, separated by '|'. A title that starts with '>' aligns its column to
 * the right. If all titles are empty there is no heading. */
struct table *table_new(FILE *out, int indent, const char *columns);
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);
void table_text(struct table *table, const char *text);
void table_number(struct table *table, int64_t number);
/* Adds a cell for each of the keys that follow, up to a NULL, with the object's number there. */
void table_numbers(struct table *table, const json_t *object, ...) __attribute__((sentinel));
/* Adds a line between two rows, which does not affect the columns. */
void table_note(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);
/* Prints the rows so far. Later rows keep the widths, unless they need more. */
void table_flush(struct table *table);
/* Returns the lines of a table whose `out` is NULL, and frees it. The caller frees the lines. */
char *table_render(struct table *table);
/* Prints the rest, and frees the table. */
void table_finish(struct table *table);
