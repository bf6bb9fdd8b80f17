#include "daemon/config/ini.h"

#include <string.h>

#include "proto/base/text.h"

static const struct {
    const char *open;
    const char *close;
} quotes[] = {{"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};

char *ini_cut_line(char **cursor, const char *end)
{
    char *line = *cursor;
    char *stop = line + strcspn(line, "\r\n");

    if (stop == end) {
        *cursor = stop;
        return line;
    }
    if (*stop == '\0')
        return NULL;
    *cursor = stop + (stop[0] == '\r' && stop[1] == '\n' ? 2 : 1);
    *stop = '\0';
    return line;
}

static bool only_comment(const char *text)
{
    text += text_blanks_length(text);
    return *text == '\0' || *text == '#' || *text == ';';
}

static void take_bare_value(char *text, struct ini_line *line)
{
    char *marker = text + strcspn(text, "#;");
    char comment = *marker;

    *marker = '\0';
    line->value = text_trim(text);
    if (*line->value && line->value + strlen(line->value) == marker)
        line->adjacent_comment = comment;
}

static bool take_value(char *text, struct ini_line *line, struct cause *cause)
{
    text += text_blanks_length(text);
    for (size_t i = 0; i < sizeof quotes / sizeof *quotes; i++) {
        if (strncmp(text, quotes[i].open, strlen(quotes[i].open)) != 0)
            continue;
        line->value = text + strlen(quotes[i].open);
        char *close = strstr(line->value, quotes[i].close);
        if (!close)
            return refuse_with(cause, "the closing quote is missing after %s",
                               short_text_quote(line->value).text);
        char *rest = close + strlen(quotes[i].close);
        if (!only_comment(rest))
            return refuse_with(cause, "unexpected %s after the closing quote",
                               short_text_quote(text_trim(rest)).text);
        *close = '\0';
        return true;
    }
    take_bare_value(text, line);
    return true;
}

static bool parse_section(char *text, struct ini_line *line, struct cause *cause)
{
    char *close = text + strcspn(text, "]#;");

    if (*close != ']')
        return refuse_with(cause, "the closing ] is missing in %s", short_text_quote(text).text);
    if (!only_comment(close + 1))
        return refuse_with(cause, "unexpected %s after the section's ]",
                           short_text_quote(text_trim(close + 1)).text);
    *close = '\0';

    char *word = text_trim(text + 1);
    char *gap = word + text_word_length(word, "");
    line->kind = INI_SECTION;
    line->word = word;
    if (!take_value(gap, line, cause))
        return false;
    *gap = '\0';
    return true;
}

static bool parse_setting(char *text, struct ini_line *line, struct cause *cause)
{
    char *equals = text + strcspn(text, "=#;");

    if (strncmp(text, "//", 2) == 0)
        return refuse_with(cause, "comments start with # or ;, not with //");
    if (*equals != '=' || equals == text)
        return refuse_with(cause, "expected \"key = value\" or \"[section]\", not %s%s",
                           short_text_quote(text).text,
                           strchr(text, ':') ? "; write = in place of :" : "");
    *equals = '\0';
    line->kind = INI_SETTING;
    line->word = text_trim(text);
    return take_value(equals + 1, line, cause);
}

bool ini_parse_line(char *text, struct ini_line *line, struct cause *cause)
{
    *line = (struct ini_line){.kind = INI_BLANK};
    if (only_comment(text))
        return true;
    text = text_trim(text);
    if (*text == '[')
        return parse_section(text, line, cause);
    return parse_setting(text, line, cause);
}
