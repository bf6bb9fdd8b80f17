/* The table of templates, which `stats` prints too. */
#pragma once

#include <jansson.h>

/* Prints the templates in a result of the `stats` request. */
void templates_print(const json_t *stats);
