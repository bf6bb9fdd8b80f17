/* Finds the known word that a mistyped one was probably meant to be. */
#pragma once

#include "proto/base/refusal.h"

/* Set `typed`, and then offer each known word. */
struct suggestion {
    const char *typed;
    const char *best; /* This is NULL while no word is near. */
    size_t distance;
};

/* Makes `word` the best if it is a near miss or contains what was typed, and no earlier word was as
 * close. Letter case and leading dashes are ignored. */
void suggestion_offer(struct suggestion *suggestion, const char *word);
/* Returns `; did you mean "stats"?`, or nothing. */
struct short_text suggestion_text(const struct suggestion *suggestion);
