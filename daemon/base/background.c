#include "daemon/base/background.h"

#include <pthread.h>
#include <string.h>
#include <uv.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list finished = LIST_INIT(finished);
static uv_async_t bell;

static void on_bell(uv_async_t *handle)
{
    (void)handle;
    for (;;) {
        pthread_mutex_lock(&lock);
        struct background *work = list_first(struct background, &finished, link);
        if (work)
            list_remove(&work->link);
        pthread_mutex_unlock(&lock);
        if (!work)
            return;
        work->done(work);
    }
}

static void *run(void *context)
{
    struct background *work = context;
    work->run(work);
    pthread_mutex_lock(&lock);
    list_append(&finished, &work->link);
    pthread_mutex_unlock(&lock);
    uv_async_send(&bell);
    return NULL;
}

int background_start(struct background *work, struct failure *failure)
{
    pthread_t thread;
    int error = bell.loop ? 0 : -uv_async_init(uv_default_loop(), &bell, on_bell);
    if (error || (error = pthread_create(&thread, NULL, run, work)))
        return fail(failure, E_SYSTEM, "the daemon cannot start a thread: %s", strerror(error));
    pthread_detach(thread);
    return 0;
}
