#include "daemon/config/access.h"

#include <assert.h>
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/base/hash.h"
#include "proto/base/text.h"

#define ENTRY_BYTES 4096
#define ENTRY_BYTES_MOST (64 << 20) /* a group's entry lists its members */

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

static bool is_number(const char *word)
{
    return *word && !word[strspn(word, "0123456789")];
}

static bool is_everyone(const char *word)
{
    return strcasecmp(word, "all") == 0 || strcmp(word, "*") == 0;
}

/* Returns 0, ENOENT or another errno. Several threads may be here at once. */
static int find_id(const char *name, bool is_group, uint64_t *id)
{
    int error = ERANGE;
    for (size_t size = ENTRY_BYTES; error == ERANGE && size <= ENTRY_BYTES_MOST; size *= 4) {
        struct group group, *found_group = NULL;
        struct passwd user, *found_user = NULL;
        char *buffer = malloc(size);
        if (!buffer)
            return ENOMEM;
        error = is_group ? getgrnam_r(name, &group, buffer, size, &found_group)
                         : getpwnam_r(name, &user, buffer, size, &found_user);
        free(buffer);
        if (found_group || found_user) {
            *id = found_group ? group.gr_gid : user.pw_uid;
            return 0;
        }
    }
    return error ? error : ENOENT;
}

static bool look_up(const char *name, bool is_group, uint64_t *id, struct cause *cause)
{
    const char *kind = is_group ? "group" : "user";
    if (is_number(name)) {
        *id = strtoull(name, NULL, 10);
        return *id < UINT32_MAX || refuse_with(cause, "has a %s id that is out of range", kind);
    }
    int error = find_id(name, is_group, id);
    if (!error)
        return true;
    if (error != ENOENT && error != ESRCH)
        return refuse_with(cause, "names the %s %s, which cannot be looked up: %s", kind,
                           short_text_quote(name).text, strerror(error));
    refuse_with(cause, "names the %s %s, which this machine does not have", kind,
                short_text_quote(name).text);
    if (!is_group && find_id(name, true, id) == 0)
        refuse_more(cause, "; for the group, write @%.32s", name);
    return false;
}

static bool add_word(struct access_list *list, const char *word, bool groups_only,
                     struct cause *cause)
{
    bool is_group = groups_only || *word == '@';
    uint64_t entry = ACCESS_ALL;
    if (groups_only || !is_everyone(word)) {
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

bool access_list_has_names(const char *text, bool groups_only)
{
    char words[SETTING_TEXT_MAX], *rest = NULL;
    if (strcasecmp(text, "none") == 0)
        return false;
    snprintf(words, sizeof words, "%s", text);
    for (char *word = strtok_r(words, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest))
        if (!is_number(word + (*word == '@')) && (groups_only || !is_everyone(word)))
            return true;
    return false;
}
