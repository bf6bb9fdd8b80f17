/* Reads a list of users and groups, as in `writers = alice, @video, 1001`. Names are looked up when
 * the list is read. */
#pragma once

#include "proto/base/quantity.h"

#define ACCESS_ENTRIES 32
#define SETTING_TEXT_MAX sizeof(struct short_text)

/* An entry is a uid, a gid with ACCESS_GROUP added, or ACCESS_ALL. */
#define ACCESS_GROUP (UINT64_C(1) << 32)
#define ACCESS_ALL (UINT64_C(2) << 32)

struct access_list {
    uint64_t hash; /* This comes first, so that lists compare as numbers do. It is 0 if empty. */
    size_t count;
    uint64_t entries[ACCESS_ENTRIES];
    char text[SETTING_TEXT_MAX];
};

/* The cause continues a sentence whose subject is the value. With `groups_only`, @ is optional. */
bool access_list_parse(struct access_list *list, const char *text, bool groups_only,
                       struct cause *cause);
/* Returns true if reading this list could wait for a directory service. */
bool access_list_has_names(const char *text, bool groups_only);
void access_list_add(struct access_list *list, uint64_t entry);
bool access_list_has(const struct access_list *list, uint64_t entry);

static inline const char *access_list_text(const struct access_list *list)
{
    return list->count ? list->text : "none";
}
