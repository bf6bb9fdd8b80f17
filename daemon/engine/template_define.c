#include "daemon/engine/template_define.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/failure.h"
#include "daemon/engine/size_class.h"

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

/* An ephemeral pool goes unasked and takes its templates along, so no other pool may need them. */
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
    return template_register(template, old, failure);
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
                  check_parts(template, failure) || template_map(template, failure) ||
                  install(template, definition->replace, failure);
    template_unref(template);
    return failed ? failure->code : 0;
}
