/* Saying why something was refused, and what was probably meant. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Why a key or value was refused, without file or line. */
struct cause {
    char text[400];
};

/* Both return false, for `return config_refuse(...)`. Text from outside needs config_quote(). */
__attribute__((format(printf, 2, 3))) bool config_refuse(struct cause *cause, const char *format,
                                                         ...);
__attribute__((format(printf, 2, 3))) bool config_refuse_more(struct cause *cause,
                                                              const char *format, ...);

/* The search for the known word nearest to `typed`. Set `typed`, and offer each candidate. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while none is near */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
/* Adds `; did you mean "best"?` to the cause if there is a best. Returns false. */
bool suggestion_append(const struct suggestion *suggestion, struct cause *cause);
