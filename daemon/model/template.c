#include "daemon/model/template.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/net/call.h"
#include "daemon/startup/restore_pools.h"
#include "proto/base/text.h"

struct list templates = LIST_INIT(templates);
static struct template *by_id[LIMIT_TEMPLATES + 1];
static uint64_t total_bytes;

size_t template_file_size(int fd)
{
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    return size > 0 ? (size_t)size : 0;
}

static int fail_too_big(struct failure *failure)
{
    char limit[TEXT_BYTES_SIZE];
    return fail(failure, E_LIMIT, "templates may have %s in all",
                text_bytes(limit, LIMIT_TEMPLATE_BYTES));
}

int template_file(int *fd, const void *bytes, size_t size, struct failure *failure)
{
    if (size == 0)
        return 0;
    if (template_file_size(*fd) + size > LIMIT_TEMPLATE_BYTES)
        return fail_too_big(failure);
    if (*fd < 0 && (*fd = memory_open_file("poold-template", 0, failure)) < 0) {
        *fd = -1;
        return failure->code;
    }
    errno = ENOSPC;
    if (write(*fd, bytes, size) != (ssize_t)size)
        return fail(failure, E_SYSTEM, "cannot store a template: %s", strerror(errno));
    return 0;
}

struct template *template_find(const char *name, struct failure *failure)
{
    list_for_each(struct template, template, &templates, link)
        if (strcmp(template->name, name) == 0)
            return template;
    if (failure)
        fail(failure, E_NOT_FOUND, "there is no template \"%s\"", name);
    return NULL;
}

const struct template *template_containing(const char *name)
{
    list_for_each(struct template, template, &templates, link)
        for (size_t i = 0; i < template->part_count; i++)
            if (strcmp(template->parts[i], name) == 0)
                return template;
    return NULL;
}

const struct template *template_part(const struct template *whole, size_t position)
{
    return template_find(whole->parts[position], NULL);
}

struct template *template_ref(struct template *template)
{
    if (template)
        template->refs++;
    return template;
}

void template_unref(struct template *template)
{
    if (!template || --template->refs)
        return;
    if (template->bytes)
        munmap((void *)template->bytes, template->size);
    if (template->fd >= 0)
        close(template->fd);
    pool_unref(template->pool);
    free(template);
}

void template_remove(struct template *template)
{
    template_unstore(template);
    list_remove(&template->link);
    by_id[template->id] = NULL;
    total_bytes -= template->size;
    template_unref(template);
    clients_announce_catalog();
}

void templates_drop_pool(const struct pool *pool)
{
    list_for_each(struct template, template, &templates, link)
        if (template->pool == pool)
            template_remove(template);
}

static int map(struct template *template, struct failure *failure)
{
    if (!template->size)
        return 0;
    int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL;
    bool is_sealed = (fcntl(template->fd, F_GET_SEALS) & seals) == seals ||
                     fcntl(template->fd, F_ADD_SEALS, seals) == 0;
    void *bytes = is_sealed ? mmap(NULL, template->size, PROT_READ, MAP_PRIVATE, template->fd, 0)
                            : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return fail(failure, E_SYSTEM, "cannot map a template: %s", strerror(errno));
    template->bytes = bytes;
    return 0;
}

static int choose_pool(struct template *template, struct pool *pool, struct failure *failure)
{
    uint64_t from = 0;
    if (!pool && !template->size)
        return fail(failure, E_INVALID, "template \"%s\" needs bytes or a pool", template->name);
    if (!pool && !(pool = pool_by_size(NULL, template->size, &from, failure)))
        return failure->code;
    if (template->size > pool->settings.slot_size)
        return fail(failure, E_INVALID,
                    "template \"%s\" has %zu bytes, and the slots of pool \"%s\" have %zu",
                    template->name, template->size, pool->name, (size_t)pool->settings.slot_size);
    template->pool = pool_ref(pool);
    return 0;
}

/* Nobody could be asked before an ephemeral pool goes, and takes its templates with it. */
static int check_lasts(const struct template *part, const struct template *whole,
                       struct failure *failure)
{
    if (!part->pool->ephemeral || part->pool == whole->pool)
        return 0;
    return fail(failure, E_INVALID,
                "template \"%s\" cannot be a part of \"%s\", which would outlast it: its pool "
                "\"%s\" is ephemeral",
                part->name, whole->name, part->pool->name);
}

static int check_wholes(const struct template *template, struct failure *failure)
{
    list_for_each(struct template, whole, &templates, link)
        for (size_t i = 0; i < whole->part_count; i++)
            if (strcmp(whole->parts[i], template->name) == 0 &&
                check_lasts(template, whole, failure))
                return failure->code;
    return 0;
}

static int check_parts(const struct template *template, struct failure *failure)
{
    const struct template *whole =
        template->part_count ? template_containing(template->name) : NULL;
    /* A file has been checked as a whole, and its templates replace the old ones one by one. */
    if (whole && !(whole->from_file && template->from_file))
        return fail(failure, E_INVALID,
                    "template \"%s\" is a part of \"%s\", so it cannot have parts", template->name,
                    whole->name);
    for (size_t i = 0; i < template->part_count; i++) {
        const struct template *part = template_find(template->parts[i], failure);
        if (!part)
            return failure->code;
        if (part->part_count || strcmp(part->name, template->name) == 0)
            return fail(failure, E_INVALID, "template \"%s\" has parts, so it cannot be one",
                        part->name);
        if (check_lasts(part, template, failure))
            return failure->code;
    }
    return check_wholes(template, failure);
}

static bool are_equal(const struct template *a, const struct template *b)
{
    bool equal = a->pool == b->pool && a->size == b->size && a->part_count == b->part_count &&
                 (!a->size || memcmp(a->bytes, b->bytes, a->size) == 0);
    for (size_t i = 0; equal && i < a->part_count; i++)
        equal = strcmp(a->parts[i], b->parts[i]) == 0;
    return equal;
}

static bool is_taken(unsigned id)
{
    return by_id[id];
}

static void add(struct template *template)
{
    by_id[template->id] = template_ref(template);
    total_bytes += template->size;
    list_append(&templates, &template->link);
}

int template_adopt(struct template *template, struct failure *failure)
{
    if (!template->pool || !template->id || by_id[template->id] ||
        template_file_size(template->fd) != template->size)
        return fail(failure, E_PROTOCOL, "template \"%s\" lacks its pool or its bytes",
                    template->name);
    if (map(template, failure))
        return failure->code;
    pool_ref(template->pool);
    add(template);
    return 0;
}

static int enlist(struct template *template, struct template *old, struct failure *failure)
{
    if (total_bytes - (old ? old->size : 0) + template->size > LIMIT_TEMPLATE_BYTES)
        return fail_too_big(failure);
    /* Slots that are still held may name an id that was freed. */
    template->id =
        old ? old->id : (uint16_t)store_next_id(&totals->template_id, LIMIT_TEMPLATES, is_taken);
    if (!template->id)
        return fail(failure, E_LIMIT, "the daemon has room for %d templates", LIMIT_TEMPLATES);
    if (old && old->pool == template->pool)
        template->growths = old->growths;
    else
        memset(&template->pool->ledger.tallies[template->id], 0, sizeof(struct template_tally));
    template->serial = ++totals->template_serial;
    if (template_store(template, old, failure))
        return failure->code;
    if (old)
        template_remove(old);
    add(template);
    return 0;
}

static int install(struct template *template, bool replace, struct failure *failure)
{
    struct template *old = template_find(template->name, NULL);
    if (old && are_equal(old, template)) {
        old->from_file |= template->from_file;
        template_save(old);
        return 0;
    }
    if (old && !replace)
        return fail(failure, E_CONFLICT,
                    "template \"%s\" exists with other contents: %zu bytes and %zu parts in pool "
                    "\"%s\", against %zu bytes and %zu parts in pool \"%s\"",
                    old->name, old->size, old->part_count, old->pool->name, template->size,
                    template->part_count, template->pool->name);
    return enlist(template, old, failure);
}

int template_define(const struct template_definition *definition, struct failure *failure)
{
    size_t parts_size = definition->part_count * sizeof(template_name);
    struct template *template = calloc(1, sizeof *template + parts_size);
    if (!template) {
        if (definition->fd >= 0)
            close(definition->fd);
        return fail_no_memory(failure);
    }
    template->refs = 1;
    template->fd = definition->fd;
    template->size = template_file_size(definition->fd);
    template->from_file = definition->from_file;
    template->part_count = definition->part_count;
    snprintf(template->name, sizeof template->name, "%s", definition->name);
    if (parts_size)
        memcpy(template->parts, definition->parts, parts_size);

    bool failed = choose_pool(template, definition->pool, failure) ||
                  check_parts(template, failure) || map(template, failure) ||
                  install(template, definition->replace, failure);
    template_unref(template);
    return failed ? failure->code : 0;
}
