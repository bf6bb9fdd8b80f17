#include "proto/base/suggest.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define WORD_MAX 63

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts the insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t rows, const char *b, size_t columns)
{
    uint8_t cost[WORD_MAX + 1][WORD_MAX + 1] = {{0}};
    for (uint8_t i = 0; i <= WORD_MAX; i++)
        cost[i][0] = cost[0][i] = i;
    for (size_t i = 1; i <= rows; i++) {
        for (size_t j = 1; j <= columns; j++) {
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
    const char *typed = suggestion->typed + strspn(suggestion->typed, "-");
    const char *known = word + strspn(word, "-");
    size_t length = strlen(typed);
    if (length > WORD_MAX || strlen(known) > WORD_MAX)
        return;
    size_t distance = edit_distance(typed, length, known, strlen(known));
    bool misspelt = distance <= 1 || distance <= MIN((length + 1) / 3, 3);
    bool shortened = length >= 3 && strcasestr(known, typed);
    if ((misspelt || shortened) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}

struct short_text suggestion_text(const struct suggestion *suggestion)
{
    if (!suggestion->best)
        return (struct short_text){""};
    return short_text_of("; did you mean \"%s\"?", suggestion->best);
}
