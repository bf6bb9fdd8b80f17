/* Who did something, and where: the protocol's actors and holders, as text. */
#pragma once

#include "client/ctl/output/table.h"

/* "encoder (pid 4120, id 7, encoder.service)". */
struct strbuf actor_who(const json_t *actor);
bool actor_has_site(const json_t *actor);
/* "encode.c:141 in flush", or "not recorded" and why. */
struct strbuf actor_where(const json_t *actor);
/* "held", "held, kept" or "held, reference". */
struct strbuf actor_state(const json_t *holder, const char *key);

/* A table whose rows are a role, a site and a client, each followed by its stack. */
struct table *actor_table_new(FILE *out);
void actor_row(struct table *table, const char *role, const json_t *actor);
/* The same for the actor under `key`, if there is one. */
void actor_row_of(struct table *table, const char *role, const json_t *parent, const char *key);
/* Those of `acquired`, `sent` and `received` that there are. */
void actor_provenance_rows(struct table *table, const json_t *parent);
void actor_stack(struct table *table, const json_t *actor);
/* Adds a cell with its pid, or "-" if that is unknown. */
void actor_pid_cell(struct table *table, const json_t *actor);
