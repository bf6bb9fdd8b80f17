#include "daemon/config/key.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "daemon/base/machine.h"
#include "proto/base/bounds.h"
#include "proto/base/suggest.h"
#include "proto/base/text.h"
#include "proto/wire/limits.h"

static const struct {
    bool (*parse)(const char *text, uint64_t *value, struct cause *cause);
    struct short_text (*format)(uint64_t value);
} quantities[] = {
    [KEY_TYPE_COUNT] = {quantity_parse_count, quantity_format_count},
    [KEY_TYPE_SIZE] = {quantity_parse_size, quantity_format_size},
    [KEY_TYPE_DURATION] = {quantity_parse_duration, quantity_format_duration},
    [KEY_TYPE_OCTAL] = {quantity_parse_octal, quantity_format_octal},
};

/* These come in pairs, for off and on. */
static const char *const switch_words[] = {"no", "yes", "off", "on", "false", "true", "0", "1"};

int config_key_find(const struct key_table *table, const char *name)
{
    for (size_t i = 0; i < table->count; i++)
        if (strcasecmp(table->keys[i].name, name) == 0)
            return (int)i;
    return -1;
}

bool config_key_refuse_unknown(const struct key_table *table, const char *name, const char *word,
                               const char *section_name, struct cause *cause)
{
    struct suggestion suggestion = {.typed = name};
    char shown[80];

    for (size_t i = 0; i < table->count; i++)
        suggestion_offer(&suggestion, table->keys[i].name);
    escape_and_shorten(shown, sizeof shown, section_name);
    return refuse_with(cause, "unknown key %s in [%s%s%s]%s", short_text_quote(name).text, word,
                       *shown ? " " : "", shown, suggestion_text(&suggestion).text);
}

static bool parse_switch(const char *text, uint64_t *value, struct cause *cause)
{
    for (size_t i = 0; i < sizeof switch_words / sizeof *switch_words; i++) {
        if (strcasecmp(switch_words[i], text) == 0) {
            *value = i % 2;
            return true;
        }
    }
    return refuse_with(cause, "is neither yes nor no");
}

static bool parse_choice(const struct config_key *key, const char *text, uint64_t *value,
                         struct cause *cause)
{
    struct suggestion suggestion = {.typed = text};

    for (size_t i = 0; i < 3 && key->choices[i]; i++) {
        if (strcasecmp(key->choices[i], text) == 0) {
            *value = i;
            return true;
        }
        suggestion_offer(&suggestion, key->choices[i]);
    }
    if (key->choices[2])
        refuse_with(cause, "is not %s, %s or %s", key->choices[0], key->choices[1],
                    key->choices[2]);
    else
        refuse_with(cause, "is neither %s nor %s", key->choices[0], key->choices[1]);
    return refuse_more(cause, "%s", suggestion_text(&suggestion).text);
}

/* Returns the word that a quantity takes in place of a number, or NULL, and stores its value. */
static const char *special_word(const struct config_key *key, uint64_t *value)
{
    *value = key->unlimited ? SETTING_UNLIMITED : 0;
    if (key->unlimited)
        return "unlimited";
    return key->type == KEY_TYPE_DURATION ? "never" : NULL;
}

static bool parse_quantity(const struct config_key *key, const char *text, uint64_t *value,
                           struct cause *cause)
{
    const char *word = special_word(key, value);

    if (word && strcasecmp(word, text) == 0)
        return true;
    if (!quantities[key->type].parse(text, value, cause)) {
        if (word && !strchr("0123456789+.", *text))
            refuse_more(cause, "; for no limit, write %s", word);
        return false;
    }
    if (*value < key->min || *value > key->max)
        return refuse_with(
            cause, "is out of range; use %s to %s%s%s", quantities[key->type].format(key->min).text,
            quantities[key->type].format(key->max).text, word ? ", or " : "", word ? word : "");
    if (key->power_of_two && (*value & (*value - 1)) != 0)
        return refuse_with(cause, "is not a power of two");
    return true;
}

static bool parse_percentage(const char *text, uint64_t *bytes, struct cause *cause)
{
    char *end;
    long percent = strtol(text, &end, 10);
    if (strcmp(end, "%") != 0 || percent < 1 || percent > 100)
        return refuse_with(cause, "is not a whole percentage from 1%% to 100%%");
    uint64_t mib =
        at_most(machine_memory_limit(), LIMIT_ADDRESS_SPACE) * (uint64_t)percent / 100 >> 20;
    *bytes = (mib ? mib : 1) << 20;
    return true;
}

union key_value {
    struct access_list list;
    uint64_t number;
};

static bool parse_value(const struct config_key *key, const char *text, union key_value *value,
                        struct cause *cause)
{
    if (key->type == KEY_TYPE_ACCESS)
        return access_list_parse(&value->list, text, key->groups_only, cause);
    if (key->type == KEY_TYPE_SWITCH)
        return parse_switch(text, &value->number, cause);
    if (key->type == KEY_TYPE_CHOICE)
        return parse_choice(key, text, &value->number, cause);
    if (key->percent && strchr(text, '%'))
        return parse_percentage(text, &value->number, cause);
    return parse_quantity(key, text, &value->number, cause);
}

static size_t size_of(const struct config_key *key)
{
    if (key->type == KEY_TYPE_TEXT)
        return 0;
    return key->type == KEY_TYPE_ACCESS ? sizeof(struct access_list) : sizeof(uint64_t);
}

bool config_key_set(const struct config_key *key, void *object, const char *text,
                    struct cause *cause)
{
    assert(key->type != KEY_TYPE_TEXT);
    char copy[SETTING_TEXT_MAX];
    struct cause detail;
    union key_value value = {0};

    if ((size_t)snprintf(copy, sizeof copy, "%s", text) >= sizeof copy)
        return refuse_with(cause, "%s: %s is too long", key->name, short_text_quote(text).text);
    text = text_trim(copy);
    if (!*text)
        return refuse_with(cause, "%s has no value", key->name);
    if (!parse_value(key, text, &value, &detail))
        return refuse_with(cause, "%s: %s %s", key->name, short_text_quote(text).text, detail.text);
    memcpy((char *)object + key->offset, &value, size_of(key));
    return true;
}

uint64_t config_key_get(const struct config_key *key, const void *object)
{
    return size_of(key) ? *(const uint64_t *)(const void *)((const char *)object + key->offset) : 0;
}

uint64_t config_key_most(const struct config_key *key)
{
    if (key->type == KEY_TYPE_SWITCH || key->type == KEY_TYPE_CHOICE)
        return key->choices[2] ? 2 : 1;
    return key->unlimited ? SETTING_UNLIMITED : key->max;
}

void config_keys_get(const struct key_table *table, const void *object, uint64_t *values)
{
    for (size_t i = 0; i < table->count; i++)
        values[i] = config_key_get(&table->keys[i], object);
}

uint64_t config_keys_carry(const struct key_table *table, void *object, const void *old,
                           const uint64_t *values)
{
    uint64_t carried = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct config_key *key = &table->keys[i];
        if (config_key_get(key, object) != values[i])
            continue;
        memcpy((char *)object + key->offset, (const char *)old + key->offset, size_of(key));
        carried |= UINT64_C(1) << i;
    }
    return carried;
}

struct short_text config_key_format(const struct config_key *key, const void *object)
{
    uint64_t value = config_key_get(key, object);
    struct short_text out;
    uint64_t special;
    const char *word = special_word(key, &special);

    if (key->type == KEY_TYPE_SWITCH)
        word = switch_words[value != 0];
    else if (key->type == KEY_TYPE_CHOICE)
        word = key->choices[value];
    else if (key->type == KEY_TYPE_ACCESS)
        word = access_list_text((const void *)((const char *)object + key->offset));
    else if (!word || value != special)
        return quantities[key->type].format(value);
    snprintf(out.text, sizeof out.text, "%s", word);
    return out;
}
