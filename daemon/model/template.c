#include "daemon/model/template.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/model/client.h"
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

int template_file_append(int *fd, const void *bytes, size_t size, struct failure *failure)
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

unsigned template_fd_number(const struct template *template)
{
    return STORED_FD_TEMPLATES + 2u * template->id + template->uses_second_fd;
}

static int write_template(struct template *template, void **block, struct failure *failure)
{
    struct writer writer;
    if (!store_begin(&writer))
        return 0;
    put_text(&writer, "name", template->name);
    put_uint(&writer, "id", template->id);
    put_uint(&writer, "serial", template->serial);
    put_uint(&writer, "pool", template->pool->id);
    put_uint(&writer, "size", template->size);
    put_uint(&writer, "growths", template->growths);
    put_bool(&writer, "side", template->uses_second_fd);
    put_bool(&writer, "from_file", template->from_file);
    put_array(&writer, "parts");
    for (size_t i = 0; i < template->part_count; i++)
        put_text(&writer, NULL, template->parts[i]);
    put_end(&writer);
    return store_save(block, STORED_TEMPLATE, &writer, failure);
}

static void template_unstore(struct template *template)
{
    store_free(template->block);
    template->block = NULL;
    if (template->size)
        fd_store_remove(template_fd_number(template));
}

/* Takes over the block of `old`, which may be NULL. */
static int template_store(struct template *template, struct template *old, struct failure *failure)
{
    void *block = old ? old->block : NULL;
    template->uses_second_fd = old && !old->uses_second_fd;
    if (template->size && fd_store_add(template_fd_number(template), template->fd, failure))
        return failure->code;
    if (write_template(template, &block, failure)) {
        template_unstore(template);
        return failure->code;
    }
    template->block = block;
    if (old)
        old->block = NULL;
    return 0;
}

void template_save(struct template *template)
{
    if (template->block)
        write_template(template, &template->block, NULL);
}

void template_remove(struct template *template)
{
    assert(by_id[template->id] == template);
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

int template_map(struct template *template, struct failure *failure)
{
    if (!template->size)
        return 0;
    int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL;
    bool is_sealed = (fcntl(template->fd, F_GET_SEALS) & seals) == seals ||
                     fcntl(template->fd, F_ADD_SEALS, seals) == 0;
    void *bytes = MAP_FAILED;
    if (is_sealed)
        bytes = mmap(NULL, template->size, PROT_READ, MAP_PRIVATE, template->fd, 0);
    if (bytes == MAP_FAILED)
        return fail(failure, E_SYSTEM, "cannot map a template: %s", strerror(errno));
    template->bytes = bytes;
    return 0;
}

static bool is_taken(unsigned id)
{
    return by_id[id];
}

static void add(struct template *template)
{
    assert(!by_id[template->id]);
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
    if (template_map(template, failure))
        return failure->code;
    pool_ref(template->pool);
    add(template);
    return 0;
}

int template_register(struct template *template, struct template *old, struct failure *failure)
{
    if (total_bytes - (old ? old->size : 0) + template->size > LIMIT_TEMPLATE_BYTES)
        return fail_too_big(failure);
    if (old)
        template->id = old->id;
    else /* ids go round, since slots that are still held may name a freed one */
        template->id = (uint16_t)store_next_id(&totals->template_id, LIMIT_TEMPLATES, is_taken);
    if (!template->id)
        return fail(failure, E_LIMIT, "the daemon has room for %d templates", LIMIT_TEMPLATES);
    if (old && old->pool == template->pool)
        template->growths = old->growths;
    else
        memset(&template->pool->ledger.template_counters[template->id], 0,
               sizeof(struct template_counters));
    template->serial = ++totals->template_serial;
    if (template_store(template, old, failure))
        return failure->code;
    if (old)
        template_remove(old);
    add(template);
    return 0;
}
