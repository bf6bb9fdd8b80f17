/* Templates: named initial bytes for slots of one pool, and perhaps a list of parts. A template
 * never changes; redefining one replaces it. */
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
    void *stored;        /* in the store */
    bool uses_second_fd; /* which of its id's two numbers the keeper knows its bytes by */
    int fd;              /* sealed against writing; -1 without bytes */
    const uint8_t *bytes;
    size_t size;
    uint64_t growths; /* of its pool, for its sake */
    size_t part_count;
    template_name parts[];
};

extern struct list templates;

/* Appends to the memfd in *fd, which is made if that is -1. */
int template_file(int *fd, const void *bytes, size_t size, struct failure *failure);
size_t template_file_size(int fd);
/* Enlists one from the store. */
int template_adopt(struct template *template, struct failure *failure);
void template_remove(struct template *template);
void templates_drop_pool(const struct pool *pool);

/* NULL if there is none, with the error if `failure` is not NULL. */
struct template *template_find(const char *name, struct failure *failure);
/* A template that lists `name` among its parts, or NULL. */
const struct template *template_containing(const char *name);
/* NULL if that part has gone. */
const struct template *template_part(const struct template *whole, size_t position);
struct template *template_ref(struct template *template);
void template_unref(struct template *template);
void template_save(struct template *template);
/* The number under which the fd store has its bytes. */
unsigned template_fd_number(const struct template *template);
/* Seals its file and maps its bytes. */
int template_map(struct template *template, struct failure *failure);
/* Gives it an id, saves it and puts it in the table, in the place of `old` unless that is NULL. */
int template_register(struct template *template, struct template *old, struct failure *failure);
