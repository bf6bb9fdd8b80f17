/* Acquires and releases slots of the pool "frames", beside others of its kind, and fails if one of
 * them writes to a slot that it holds. It prints how many of its calls there were, and how many
 * left the inline fast path. It begins when its input ends. */
#include <poolclient.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#define ROUNDS 200000

static int slow_calls;

/* NOLINTBEGIN: the linker chooses these names. */
__typeof__(poold_acquire_at) __real_poold_acquire_at, __wrap_poold_acquire_at;
__typeof__(poold_release_at) __real_poold_release_at, __wrap_poold_release_at;

int __wrap_poold_acquire_at(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site)
{
    slow_calls++;
    return __real_poold_acquire_at(pool, out, timeout_ms, site);
}

int __wrap_poold_release_at(poold_client *client, poold_handle handle, poold_site *site)
{
    slow_calls++;
    return __real_poold_release_at(client, handle, site);
}
/* NOLINTEND */

int main(void)
{
    poold_client *client = NULL;
    poold_pool *pool = NULL;
    pid_t self = getpid();
    int error = poold_connect(NULL, NULL, &client) || poold_open(client, "frames", &pool);
    while (getchar() != EOF)
        continue;
    for (int round = 0; round < ROUNDS && !error; round++) {
        poold_slot slot;
        if ((error = poold_acquire(pool, &slot, -1)))
            break;
        volatile pid_t *mark = slot.data;
        *mark = self;
        if (round % 4096 == 0)
            sched_yield();
        if (*mark != self) {
            fputs("a slot has two holders\n", stderr);
            return 1;
        }
        error = poold_release(client, slot.handle);
    }
    if (error)
        fprintf(stderr, "%s\n", poold_last_error());
    printf("%d %d\n", 2 * ROUNDS, slow_calls);
    poold_disconnect(client);
    return error != 0;
}
