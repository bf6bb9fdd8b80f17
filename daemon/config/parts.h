/* A template's list of parts: names between commas or blanks, where `name*3` means three. */
#pragma once

#include "daemon/config/config.h"

/* Fills `parts` and `part_count`. What it allocates is the template's, even after a refusal. */
bool template_parse_parts(struct template_config *template, const char *text, struct cause *cause);
