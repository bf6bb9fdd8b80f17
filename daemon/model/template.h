/* Holds the table of templates. A template is a name, the initial bytes for slots of one pool, and
 * perhaps a list of parts. It never changes: redefining one replaces it. */
#pragma once

#include "daemon/model/pool.h"

typedef char template_name[LIMIT_NAME + 1];

struct template
{
    struct list link;
    unsigned refs;
    uint16_t id;
    uint64_t serial;
    template_name name;
    struct pool *pool;
    bool from_file;
    void *block;         /* in the store */
    bool uses_second_fd; /* which of its id's two numbers the fd store has its bytes under */
    int fd;              /* sealed against writing; -1 without bytes */
    const uint8_t *bytes;
    size_t size;
    uint64_t growths; /* of its pool, for acquires of this template */
    size_t part_count;
    template_name parts[];
};

extern struct list templates;

/* Appends to the memfd in *fd, which is made if that is -1. */
int template_file_append(int *fd, const void *bytes, size_t size, struct failure *failure);
size_t template_file_size(int fd);
/* Seals the template's file and maps its bytes. */
int template_map(struct template *template, struct failure *failure);
/* Returns the fd store's number for the template's bytes. */
unsigned template_fd_number(const struct template *template);

/* Gives the template an id, saves it and adds it to the table, in place of `old` if not NULL. */
int template_register(struct template *template, struct template *old, struct failure *failure);
/* Adds a template that was restored from the store to the table. */
int template_adopt(struct template *template, struct failure *failure);
void template_save(struct template *template);
void template_remove(struct template *template);
void templates_drop_pool(const struct pool *pool);
struct template *template_ref(struct template *template);
void template_unref(struct template *template);

/* Returns NULL if there is no such template, and then fills `failure` unless that is NULL. */
struct template *template_find(const char *name, struct failure *failure);
/* Returns a template that lists `name` among its parts, or NULL. */
const struct template *template_containing(const char *name);
/* Returns NULL if that part has been removed. */
const struct template *template_part(const struct template *whole, size_t position);
