/* Describes a config key as a row of its section's table, and reads and writes values by it. */
#pragma once

#include "daemon/config/access.h"

#define SETTING_UNLIMITED UINT64_MAX

enum key_type {
    KEY_TYPE_COUNT,
    KEY_TYPE_SIZE,
    KEY_TYPE_DURATION, /* The word `never` is stored as 0. */
    KEY_TYPE_OCTAL,
    KEY_TYPE_SWITCH,
    KEY_TYPE_CHOICE,
    KEY_TYPE_ACCESS, /* The field is a struct access_list, where the others are uint64_t. */
    KEY_TYPE_TEXT,   /* The section reads and stores it by itself. */
};

struct config_key {
    const char *name;
    size_t offset;
    enum key_type type;
    bool unlimited; /* It takes the word `unlimited`. */
    bool percent;   /* It takes a percentage of the memory that the daemon may use. */
    bool power_of_two;
    bool groups_only;
    bool fixed; /* It cannot change during a pool's life. */
    uint64_t min;
    uint64_t max;
    const char *choices[3]; /* The last may be NULL. The value is the index. */
};

struct key_table {
    const struct config_key *keys;
    size_t count;
};

/* Returns the index of the key with this name in any letter case, or -1. */
int config_key_find(const struct key_table *table, const char *name);
/* Says that [word section_name] has no such key, and which is near. section_name may be empty. */
bool config_key_refuse_unknown(const struct key_table *table, const char *name, const char *word,
                               const char *section_name, struct cause *cause);
/* Stores the value in its field of `object`, which a refusal leaves unchanged. */
bool config_key_set(const struct config_key *key, void *object, const char *text,
                    struct cause *cause);
struct short_text config_key_format(const struct config_key *key, const void *object);
/* Returns the value as a number, which is equal just for equal values. Text gives 0. */
uint64_t config_key_get(const struct config_key *key, const void *object);
/* Returns the greatest number that config_key_get() may give for a key that is not a list. */
uint64_t config_key_most(const struct config_key *key);
void config_keys_get(const struct key_table *table, const void *object, uint64_t *values);
/* Copies from `old` each key whose value in `object` is as in `values`. Returns a bit for each. */
uint64_t config_keys_carry(const struct key_table *table, void *object, const void *old,
                           const uint64_t *values);
