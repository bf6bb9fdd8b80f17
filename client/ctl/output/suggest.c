#include "client/ctl/output/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define WORD_MAX 32

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[WORD_MAX + 1][WORD_MAX + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            size_t gap = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            cost[i][j] = MIN(gap, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
    const char *typed = suggestion->typed + strspn(suggestion->typed, "-");
    const char *bare = word + strspn(word, "-");
    size_t length = strlen(typed);
    if (length > WORD_MAX || strlen(bare) > WORD_MAX)
        return;
    size_t distance = edit_distance(typed, length, bare, strlen(bare));
    bool near = distance <= (length > 4 ? 2 : 1);
    bool begun = length >= 3 && strncasecmp(typed, bare, length) == 0;
    if ((near || begun) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}

struct strbuf suggestion_phrase(const struct suggestion *suggestion)
{
    if (!suggestion->best)
        return (struct strbuf){""};
    return strbuf_of("; did you mean \"%s\"?", suggestion->best);
}
