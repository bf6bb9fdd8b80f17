#include "client/ctl/output/table.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define GUTTER 2

struct cell {
    char *text;
    bool is_note;
};

struct table {
    FILE *out;
    size_t indent;
    size_t columns;
    size_t next_column;
    bool heading_pending;
    size_t widths[TABLE_COLUMNS_MAX];
    bool right[TABLE_COLUMNS_MAX];
    struct cell *cells;
    size_t count;
    size_t capacity;
};

struct table *table_new(FILE *out, int indent, const char *columns)
{
    struct table *table = allocated(calloc(1, sizeof *table));
    table->out = out;
    table->indent = (size_t)indent;
    table->columns = 1;
    for (const char *c = columns; *c; c++)
        table->columns += *c == '|';
    assert(table->columns <= TABLE_COLUMNS_MAX);

    bool titled = columns[strspn(columns, "|>")] != '\0';
    table->heading_pending = titled;
    for (size_t i = 0; i < table->columns; i++) {
        table->right[i] = *columns == '>';
        columns += table->right[i];
        size_t length = strcspn(columns, "|");
        if (titled)
            table_cell(table, "%.*s", (int)length, columns);
        columns += length + 1;
    }
    return table;
}

static void append(struct table *table, struct cell cell)
{
    if (table->count == table->capacity) {
        table->capacity = table->capacity * 2 + 64;
        table->cells = allocated(reallocarray(table->cells, table->capacity, sizeof cell));
    }
    table->cells[table->count++] = cell;
}

void table_cell(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = display_vformat(format, arguments);
    va_end(arguments);

    size_t width = display_width(text);
    if (width > table->widths[table->next_column])
        table->widths[table->next_column] = width;
    table->next_column = (table->next_column + 1) % table->columns;
    append(table, (struct cell){.text = text});
}

void table_text(struct table *table, const char *text)
{
    table_cell(table, "%s", text);
}

void table_number(struct table *table, int64_t number)
{
    table_cell(table, "%" PRId64, number);
}

void table_numbers(struct table *table, const json_t *object, ...)
{
    va_list keys;
    va_start(keys, object);
    for (const char *key; (key = va_arg(keys, const char *));)
        table_number(table, json_integer_value(json_object_get(object, key)));
    va_end(keys);
}

void table_note(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(table, (struct cell){.text = display_vformat(format, arguments), .is_note = true});
    va_end(arguments);
}

/* Holds back spaces until text follows, so that no line ends in any. Returns those pending. */
static size_t print_cell(const struct table *table, size_t column, const char *text, size_t pending)
{
    size_t padding = table->widths[column] - display_width(text);
    if (!*text)
        return pending + padding + GUTTER;
    size_t before = table->right[column] ? padding : 0;
    fprintf(table->out, "%*s%s", (int)(pending + before), "", text);
    return padding - before + GUTTER;
}

static void end_row(struct table *table)
{
    if (table->heading_pending)
        print_tone(table->out, TONE_PLAIN);
    table->heading_pending = false;
    print_newline(table->out);
}

void table_flush(struct table *table)
{
    assert(table->next_column == 0);
    size_t column = 0;
    size_t pending = table->indent;
    if (table->heading_pending)
        print_tone(table->out, TONE_HEADING);
    for (size_t i = 0; i < table->count; i++) {
        const struct cell *cell = &table->cells[i];
        if (cell->is_note) {
            fprintf(table->out, "%*s%s\n", (int)table->indent, "", cell->text);
        } else {
            pending = print_cell(table, column, cell->text, pending);
            if (++column == table->columns) {
                end_row(table);
                column = 0;
                pending = table->indent;
            }
        }
        free(cell->text);
    }
    table->count = 0;
}

void table_finish(struct table *table)
{
    table_flush(table);
    free(table->cells);
    free(table);
}

char *table_render(struct table *table)
{
    char *lines = NULL;
    size_t length;
    FILE *out = table->out = allocated(open_memstream(&lines, &length));
    table_finish(table);
    bool closed = fclose(out) == 0;
    return allocated(closed ? lines : NULL);
}
