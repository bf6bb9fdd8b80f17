/* Describes the protocol's actors and holders: which client did something, and where. */
#pragma once

#include "client/ctl/output/table.h"

/* Names the client, as in "encoder (pid 4120, id 7, encoder.service)". */
struct strbuf actor_who(const json_t *actor);
bool actor_has_site(const json_t *actor);
/* Names the call site, as in "encode.c:141 in flush", or says why it was not recorded. */
struct strbuf actor_where(const json_t *actor);
/* Returns the text under `key` and the holder's flags, as in "held, kept" or "held, reference". */
struct strbuf actor_state(const json_t *holder, const char *key);

/* Makes a table whose rows are a role, a site and a client, each followed by its stack. */
struct table *actor_table_new(FILE *out);
void actor_row(struct table *table, const char *role, const json_t *actor);
/* Adds the row of the actor under `key`, if there is one. */
void actor_row_of(struct table *table, const char *role, const json_t *parent, const char *key);
/* Adds a row for each of `acquired`, `sent` and `received` that is there. */
void actor_provenance_rows(struct table *table, const json_t *parent);
void actor_stack(struct table *table, const json_t *actor);
/* Adds a cell with its pid, or "-" if that is unknown. */
void actor_pid_cell(struct table *table, const json_t *actor);
