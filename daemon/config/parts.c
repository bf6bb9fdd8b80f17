#include "daemon/config/parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/name.h"
#include "proto/base/text.h"

/* Longer than any name, so that a word which had to be cut is still refused. */
#define WORD_MAX (2 * LIMIT_NAME)

static const char *skip_separators(const char *at)
{
    at += text_blanks_length(at);
    while (*at == ',')
        at += 1 + text_blanks_length(at + 1);
    return at;
}

/* Copies the word at `at`, and returns what follows it and its trailing blanks. */
static const char *take_word(const char *at, char word[WORD_MAX])
{
    const char *end = at + text_word_length(at, ",*");
    snprintf(word, WORD_MAX, "%.*s", (int)(end - at), at);
    return end + text_blanks_length(end);
}

/* Reads a `*N` if there is one. 0 if N is no count. */
static unsigned long take_repeat(const char **at)
{
    char digits[WORD_MAX];

    if (**at != '*')
        return 1;
    *at = take_word(*at + 1 + text_blanks_length(*at + 1), digits);
    return digits[strspn(digits, "0123456789")] ? 0 : strtoul(digits, NULL, 10);
}

static bool take_part(struct template_config *template, const char **at, struct cause *cause)
{
    char name[WORD_MAX];
    struct cause detail;

    *at = take_word(*at, name);
    if (!name_check(name, &detail))
        return refuse_with(cause, "parts: %s", detail.text);
    unsigned long repeat = take_repeat(at);
    if (repeat == 0)
        return refuse_with(cause, "parts: the * after \"%s\" needs a count from 1, as in %s*3",
                           name, name);
    if (repeat > LIMIT_PARTS - template->part_count)
        return refuse_with(cause, "parts: too many; the limit is %d", LIMIT_PARTS);
    while (repeat-- > 0)
        memcpy(template->parts[template->part_count++], name, strlen(name) + 1);
    return true;
}

bool template_parse_parts(struct template_config *template, const char *text, struct cause *cause)
{
    template->parts = calloc(LIMIT_PARTS, sizeof *template->parts);
    if (!template->parts)
        return refuse_with(cause, "out of memory");
    for (text = skip_separators(text); *text; text = skip_separators(text))
        if (!take_part(template, &text, cause))
            return false;
    return template->part_count > 0 || refuse_with(cause, "parts has no value");
}
