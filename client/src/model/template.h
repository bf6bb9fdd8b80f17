/* Opens and closes a client's templates, and follows their redefinitions. */
#pragma once

#include "client/src/model/template_version.h"

void templates_free(poold_client *client);
/* Asks the daemon again if its catalog has changed. If that fails, *out is the last version, or
 * NULL if the template has been removed. */
int template_current_version(poold_template *template, const struct template_version **out);
/* These need the catalog lock. */
int template_open_locked(poold_client *client, const char *name, poold_template **out);
void template_close_locked(poold_template *template);
