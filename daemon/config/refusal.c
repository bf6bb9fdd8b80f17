#include "daemon/config/refusal.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/wire/limits.h"

bool config_refuse(struct cause *cause, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause->text, sizeof cause->text, format, arguments);
    va_end(arguments);
    return false;
}

bool config_refuse_more(struct cause *cause, const char *format, ...)
{
    size_t used = strlen(cause->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause->text + used, sizeof cause->text - used, format, arguments);
    va_end(arguments);
    return false;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, for up to LIMIT_NAME bytes. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t cost[LIMIT_NAME + 1][LIMIT_NAME + 1] = {{0}};
    size_t rows = strlen(a);
    size_t columns = strlen(b);

    for (size_t i = 0; i <= rows; i++)
        cost[i][0] = i;
    for (size_t j = 0; j <= columns; j++)
        cost[0][j] = j;
    for (size_t i = 1; i <= rows; i++) {
        for (size_t j = 1; j <= columns; j++) {
            size_t best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = smaller(best, cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t length = strlen(suggestion->typed);

    if (length > LIMIT_NAME || strlen(candidate) > LIMIT_NAME)
        return;
    size_t distance = edit_distance(suggestion->typed, candidate);
    bool misspelt = distance <= smaller((length + 1) / 3, 3);
    bool shortened = length >= 3 && strcasestr(candidate, suggestion->typed);
    if ((misspelt || shortened) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

bool suggestion_append(const struct suggestion *suggestion, struct cause *cause)
{
    if (suggestion->best)
        config_refuse_more(cause, "; did you mean \"%s\"?", suggestion->best);
    return false;
}
