#include "daemon/config/access.h"

#include <assert.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/base/hash.h"
#include "proto/base/text.h"

bool access_list_has(const struct access_list *list, uint64_t entry)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->entries[i] == entry)
            return true;
    return false;
}

void access_list_add(struct access_list *list, uint64_t entry)
{
    assert(list->count < ACCESS_ENTRIES);
    list->entries[list->count++] = entry;
    list->hash += hash_add(1, entry); /* A sum ignores the order of the entries. */
}

static bool look_up(const char *name, bool is_group, uint64_t *id, struct cause *cause)
{
    const char *kind = is_group ? "group" : "user";
    if (*name && !name[strspn(name, "0123456789")]) {
        *id = strtoull(name, NULL, 10);
        return *id < UINT32_MAX || refuse_with(cause, "has a %s id that is out of range", kind);
    }
    const struct group *group = NULL;
    const struct passwd *user = NULL;
    if (is_group)
        group = getgrnam(name);
    else
        user = getpwnam(name);
    if (group)
        *id = group->gr_gid;
    if (user)
        *id = user->pw_uid;
    if (group || user)
        return true;
    refuse_with(cause, "names the %s %s, which this machine does not have", kind,
                short_text_quote(name).text);
    if (!is_group && getgrnam(name))
        refuse_more(cause, "; for the group, write @%.32s", name);
    return false;
}

static bool add_word(struct access_list *list, const char *word, bool groups_only,
                     struct cause *cause)
{
    bool is_group = groups_only || *word == '@';
    uint64_t entry = ACCESS_ALL;
    if (groups_only || (strcasecmp(word, "all") != 0 && strcmp(word, "*") != 0)) {
        if (!look_up(word + (*word == '@'), is_group, &entry, cause))
            return false;
        entry |= is_group ? ACCESS_GROUP : 0;
    }
    if (list->count == ACCESS_ENTRIES)
        return refuse_with(cause, "has more than %d entries; use a group", ACCESS_ENTRIES);
    if (!access_list_has(list, entry))
        access_list_add(list, entry);
    return true;
}

bool access_list_parse(struct access_list *list, const char *text, bool groups_only,
                       struct cause *cause)
{
    char words[SETTING_TEXT_MAX], *rest = NULL;
    *list = (struct access_list){0};
    if (strcasecmp(text, "none") == 0)
        return true;
    snprintf(words, sizeof words, "%s", text);
    for (char *word = strtok_r(words, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest))
        if (!add_word(list, text_trim(word), groups_only, cause))
            return false;
    snprintf(list->text, sizeof list->text, "%s", text);
    return list->count || refuse_with(cause, "names nobody; write none");
}
