#include "daemon/methods/postpone.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/background.h"
#include "daemon/base/failure.h"
#include "daemon/base/timer.h"
#include "daemon/store/manager.h"

#define LOOKUPS_AT_ONCE 8
#define LOOKUP_SECONDS 30

/* One list of a request. It outlives a request that gives up on it, until its thread is done. */
struct lookup {
    struct background work;
    struct list link; /* among those that wait for a thread, and later in the request's `lookups` */
    struct postponed *request;
    const struct config_key *key;
    char text[SETTING_TEXT_MAX];
    bool is_good;
    struct access_list list;
    struct cause cause;
};

struct postponed {
    struct pending pending;
    postponed_fn *serve;
    struct manager_waiter waiter;
    struct list lookups; /* those that are done */
    struct lookup *awaited;
    uv_timer_t timer;
    size_t size;
    char bytes[];
};

static struct postponed *running;
static struct lookup *wanted; /* by the call that has just failed with E_LATER */
static struct list unstarted = LIST_INIT(unstarted);
static unsigned started;

static void postponed_free(struct postponed *request)
{
    list_for_each(struct lookup, lookup, &request->lookups, link)
        free(lookup);
    timer_free_with(&request->timer, request);
}

static void give_up(struct postponed *request, const struct failure *failure)
{
    pending_fail(&request->pending, failure);
    postponed_free(request);
}

static void serve_again(struct postponed *request)
{
    struct client *client = client_ref(request->pending.client);
    struct intent *intent = client->connection ? request->pending.intent : NULL;
    if (intent)
        request->pending.intent = NULL;
    pending_end(&request->pending);
    running = request;
    if (client->connection)
        request->serve(client, request->bytes, request->size, intent);
    running = NULL;
    client_unref(client);
    postponed_free(request);
}

static void on_room(struct manager_waiter *waiter)
{
    serve_again(container_of(waiter, struct postponed, waiter));
}

static void look_up(struct background *work)
{
    struct lookup *lookup = container_of(work, struct lookup, work);
    struct config_key key = *lookup->key;
    key.offset = 0;
    lookup->is_good = config_key_set(&key, &lookup->list, lookup->text, &lookup->cause);
}

static void start_lookups(void)
{
    struct lookup *lookup;
    struct failure failure;
    while (started < LOOKUPS_AT_ONCE && (lookup = list_first(struct lookup, &unstarted, link))) {
        list_remove(&lookup->link);
        if (background_start(&lookup->work, &failure) == 0) {
            started++;
        } else {
            give_up(lookup->request, &failure);
            free(lookup);
        }
    }
}

static void on_looked_up(struct background *work)
{
    struct lookup *lookup = container_of(work, struct lookup, work);
    started--;
    if (lookup->request) {
        list_append(&lookup->request->lookups, &lookup->link);
        serve_again(lookup->request);
    } else {
        free(lookup);
    }
    start_lookups();
}

static void on_lookup_late(uv_timer_t *timer)
{
    struct postponed *request = container_of(timer, struct postponed, timer);
    struct lookup *lookup = request->awaited;
    struct failure failure;
    fail(&failure, E_TIMEOUT, "the lookup of the names in %s has had no answer for %d s",
         lookup->key->name, LOOKUP_SECONDS);
    lookup->request = NULL;
    if (!list_is_empty(&lookup->link)) {
        list_remove(&lookup->link);
        free(lookup);
    }
    give_up(request, &failure);
}

int call_postpone(struct call *call, postponed_fn *serve)
{
    struct lookup *lookup = wanted;
    wanted = NULL;
    struct postponed *request = pending_new(call, sizeof *request + call->size, NULL);
    if (!request) {
        free(lookup);
        return call->failure->code;
    }
    request->serve = serve;
    request->size = call->size;
    memcpy(request->bytes, call->bytes, call->size);
    list_init(&request->lookups);
    if (running) {
        list_for_each(struct lookup, done, &running->lookups, link) {
            list_remove(&done->link);
            list_append(&request->lookups, &done->link);
        }
    }
    if (!lookup) {
        request->waiter.retry = on_room;
        manager_await(&request->waiter);
        return DEFERRED;
    }
    request->awaited = lookup;
    lookup->request = request;
    timer_start(&request->timer, on_lookup_late, LOOKUP_SECONDS * UINT64_C(1000));
    list_append(&unstarted, &lookup->link);
    start_lookups();
    return DEFERRED;
}

bool postponed_is_running(void)
{
    return running;
}

int postponed_key_set(const struct config_key *key, void *object, const char *text,
                      struct failure *failure)
{
    struct cause cause;
    if (key->type != KEY_TYPE_ACCESS || !access_list_has_names(text, key->groups_only))
        return config_key_set(key, object, text, &cause)
                   ? 0
                   : fail(failure, E_INVALID, "%s", cause.text);
    if (running) {
        list_for_each(struct lookup, lookup, &running->lookups, link) {
            if (lookup->key != key)
                continue;
            if (!lookup->is_good)
                return fail(failure, E_INVALID, "%s", lookup->cause.text);
            memcpy((char *)object + key->offset, &lookup->list, sizeof lookup->list);
            return 0;
        }
    }
    free(wanted);
    if (!(wanted = malloc(sizeof *wanted)))
        return fail_no_memory(failure);
    *wanted = (struct lookup){.work = {.run = look_up, .done = on_looked_up}, .key = key};
    snprintf(wanted->text, sizeof wanted->text, "%s", text);
    return fail(failure, E_LATER, "the names in %s are yet to be looked up", key->name);
}
