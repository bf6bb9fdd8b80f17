/* Defines templates, after checking them against their pools and their parts. */
#pragma once

#include "daemon/model/template.h"

struct template_definition {
    const char *name;
    struct pool *pool; /* NULL: the smallest size class that fits */
    int fd;            /* from template_file_append(), or -1; taken over even on failure */
    template_name *parts;
    size_t part_count;
    bool replace;
    bool from_file;
};

/* Defining a template again in the same way changes nothing. */
int template_define(const struct template_definition *definition, struct failure *failure);
