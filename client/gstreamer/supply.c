#include "client/gstreamer/supply.h"

#define GST_CAT_DEFAULT link_debug

#define PAGE ((size_t)4096)
#define MIB ((size_t)1 << 20)
#define WAIT_STEP_MS 20
#define WARN_AFTER_STEPS (2000 / WAIT_STEP_MS)

/* This is counted, since one thread may be acquiring while another changes the frames' size. */
struct open_pool {
    poold_client *client;
    poold_pool *pool;
    size_t slot_size;
    poold_slot spare; /* under the supply's lock */
};

struct supply {
    GWeakRef owner;
    struct link *link;
    char *prefix; /* of the pools' names, or NULL with a configured pool */
    GMutex lock;
    GPtrArray *pools;
    size_t frame_size;
};

static void close_pool(void *data)
{
    struct open_pool *open = data;
    if (open->spare.handle)
        poold_release(open->client, open->spare.handle);
    poold_close_later(open->pool, 0);
}

static void open_pool_unref(void *open)
{
    g_atomic_rc_box_release_full(open, close_pool);
}

static struct open_pool *add_pool(struct supply *supply, poold_pool *pool)
{
    poold_pool_info info = {.size = sizeof info};
    poold_pool_get_info(pool, &info);
    GST_INFO("using pool %s, whose slots have %zu bytes", info.name, info.slot_size);
    struct open_pool *open = g_atomic_rc_box_new(struct open_pool);
    *open = (struct open_pool){supply->link->client, pool, info.slot_size, {0}};
    g_ptr_array_add(supply->pools, open);
    return open;
}

int supply_new(GstElement *owner, struct link *link, const char *channel, const char *pool,
               struct supply **out)
{
    poold_pool *configured = NULL;
    int error = pool ? poold_open(link->client, pool, &configured) : 0;
    if (error)
        return error;
    struct supply *supply = g_atomic_rc_box_new0(struct supply);
    g_weak_ref_init(&supply->owner, owner);
    g_mutex_init(&supply->lock);
    supply->link = link_ref(link);
    supply->pools = g_ptr_array_new_with_free_func(open_pool_unref);
    if (configured)
        add_pool(supply, configured);
    else
        supply->prefix = g_strdelimit(g_strdup_printf("gst-%.44s", channel), "/", '.');
    *out = supply;
    return 0;
}

struct supply *supply_ref(struct supply *supply)
{
    return g_atomic_rc_box_acquire(supply);
}

static void clear(void *data)
{
    struct supply *supply = data;
    g_ptr_array_unref(supply->pools);
    link_unref(supply->link);
    g_free(supply->prefix);
    g_mutex_clear(&supply->lock);
    g_weak_ref_clear(&supply->owner);
}

void supply_unref(struct supply *supply)
{
    if (supply)
        g_atomic_rc_box_release_full(supply, clear);
}

struct link *supply_link(const struct supply *supply)
{
    return supply->link;
}

void supply_expect(struct supply *supply, size_t frame_size)
{
    g_mutex_lock(&supply->lock);
    if (supply->prefix && frame_size != supply->frame_size)
        g_ptr_array_set_size(supply->pools, 0);
    supply->frame_size = frame_size;
    g_mutex_unlock(&supply->lock);
}

/* The pool may grow so far that no consumer can use it up, and gives back what a burst leaves. */
static int create_pool(struct supply *supply, size_t slot_size, struct open_pool **out)
{
    size_t most = CLAMP(16384 / (slot_size / MIB + 1), 16, 4096);
    g_autofree char *name = g_strdup_printf("%s-%zuk", supply->prefix, slot_size / 1024);
    g_autofree char *reserve = g_strdup_printf("reserve=%zu", most);
    g_autofree char *step = g_strdup_printf("grow_by=%zu", MAX(16 * PAGE / slot_size, 1));
    g_autofree char *idle = g_strdup_printf("max_idle=%zu", CLAMP(64 * MIB / slot_size, 8, most));
    const char *settings[] = {reserve,         step, idle, "min_idle=1", "size_class=no",
                              "offer_ttl=10s", NULL};
    poold_pool_definition definition = {.size = sizeof definition,
                                        .slot_size = slot_size,
                                        .slots = 1,
                                        .max_slots = most,
                                        .settings = settings,
                                        .ephemeral = 1};
    poold_pool *pool = NULL;
    int error = poold_open_or_create(supply->link->client, name, &definition, &pool);
    if (!error)
        *out = add_pool(supply, pool);
    return error;
}

/* Sizes that vary share a pool for each power of two. */
static int find_pool(struct supply *supply, size_t size, struct open_pool **out)
{
    size = MAX(size, supply->prefix ? PAGE : 1);
    for (guint i = 0; i < supply->pools->len; i++) {
        *out = supply->pools->pdata[i];
        if ((*out)->slot_size >= size && (!supply->prefix || (*out)->slot_size / 2 < size))
            return 0;
    }
    if (!supply->prefix)
        return SUPPLY_TOO_SMALL;
    if (supply->frame_size && size >= supply->frame_size)
        return create_pool(supply, GST_ROUND_UP_N(size, PAGE), out);
    return create_pool(supply, (size_t)1 << g_bit_storage(size - 1), out);
}

static void warn_of_wait(struct supply *supply)
{
    g_autoptr(GstElement) owner = g_weak_ref_get(&supply->owner);
    if (owner)
        GST_ELEMENT_WARNING(owner, RESOURCE, NO_SPACE_LEFT,
                            ("Still waiting for a slot: %s.", poold_last_error()), (NULL));
}

/* Moves the spare out of a pool, or `*slot` into it, by exchanging the two. */
static void swap_spare(struct supply *supply, struct open_pool *open, poold_slot *slot)
{
    g_mutex_lock(&supply->lock);
    poold_slot old = open->spare;
    open->spare = *slot;
    g_mutex_unlock(&supply->lock);
    *slot = old;
}

static int try_for_sink(struct supply *supply, struct open_pool *open, poold_slot *out)
{
    out->handle = 0;
    swap_spare(supply, open, out);
    return out->handle ? 0 : poold_acquire(open->pool, out, WAIT_STEP_MS);
}

/* A pool that was made for large frames has no descriptions, and is not worth a spare. */
static int try_for_upstream(struct supply *supply, struct open_pool *open, poold_slot *out)
{
    if (supply->prefix && open->slot_size > MIB)
        return poold_acquire(open->pool, out, WAIT_STEP_MS);
    g_mutex_lock(&supply->lock);
    gboolean needs_spare = !open->spare.handle;
    g_mutex_unlock(&supply->lock);
    int error = poold_acquire(open->pool, out, WAIT_STEP_MS);
    if (error || !needs_spare)
        return error;
    poold_keep(open->client, out->handle);
    swap_spare(supply, open, out);
    return out->handle ? 0 : poold_acquire(open->pool, out, WAIT_STEP_MS);
}

static int take(struct supply *supply, size_t size, const int *stop, poold_slot *out,
                int (*attempt)(struct supply *, struct open_pool *, poold_slot *))
{
    struct open_pool *open = NULL;
    g_mutex_lock(&supply->lock);
    int error = find_pool(supply, size, &open);
    if (!error)
        open = g_atomic_rc_box_acquire(open);
    g_mutex_unlock(&supply->lock);
    if (error)
        return error;
    for (guint64 steps = 1;; steps++) {
        error = attempt(supply, open, out);
        if (error == POOLD_E_QUOTA) /* `per_client_max` is refused without a wait */
            g_usleep(WAIT_STEP_MS * 1000);
        else if (error != POOLD_E_EXHAUSTED && error != POOLD_E_TIMEOUT &&
                 error != POOLD_E_INTERRUPTED)
            break;
        if (g_atomic_int_get(stop)) {
            error = POOLD_E_ABORTED;
            break;
        }
        if (steps == WARN_AFTER_STEPS)
            warn_of_wait(supply);
    }
    open_pool_unref(open);
    return error;
}

int supply_take(struct supply *supply, size_t size, const int *stop, poold_slot *out)
{
    poold_slot slot = {0};
    int error = take(supply, size, stop, &slot, try_for_sink);
    if (!error)
        *out = slot;
    return error;
}

int supply_take_for_upstream(struct supply *supply, size_t size, const int *stop, poold_slot *out)
{
    return take(supply, size, stop, out, try_for_upstream);
}
