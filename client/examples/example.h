/* The fault examples share this. Each makes one mistake on purpose, in a pool of examples.conf, and
 * exits 0 if the library answered as documented. A "site:" comment marks each line that the report
 * should name; tests/examples/test_examples.c checks that it does. */
#pragma once

#include <errno.h>
#include <poolclient.h>
#include <stdio.h>
#include <stdlib.h>

static inline void must(int error)
{
    if (error == 0)
        return;
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, poold_last_error());
    exit(1);
}

static inline void must_fail(int expected, int error)
{
    if (error != expected) {
        fprintf(stderr, "%s: expected \"%s\", but got \"%s\"\n", program_invocation_short_name,
                poold_strerror(expected), poold_strerror(error));
        exit(1);
    }
    printf("refused: %s\n", poold_last_error());
    fflush(stdout);
}

static inline poold_pool *connect_and_open(const char *pool_name, poold_client **client)
{
    poold_pool *pool;
    must(poold_connect(NULL, NULL, client));
    must(poold_open(*client, pool_name, &pool));
    return pool;
}

/* Makes a stray write that is left for poold to find, even in a build with ASan. */
__attribute__((no_sanitize_address)) static inline void stray_write(void *data, size_t offset)
{
    ((volatile char *)data)[offset] = '!';
}
