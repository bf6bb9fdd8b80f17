#include "client/gstreamer/memory.h"

#include <string.h>

#define GST_CAT_DEFAULT link_debug

struct _GstPooldAllocator {
    GstAllocator parent;
    struct supply *supply; /* under the object's lock, like `copies` */
    guint64 copies;
    int is_flushing, held;
};

/* A part of another memory has only `memory` and `data`. */
struct slot_memory {
    GstMemory memory;
    guint8 *data;
    struct link *link;
    GMutex lock;     /* the branches of a tee may export it at the same time */
    poold_slot slot; /* with the handle 0 once it has been given away */
    gboolean may_be_shared;
};

G_DEFINE_TYPE(GstPooldAllocator, gst_poold_allocator, GST_TYPE_ALLOCATOR)

static struct slot_memory *whole_of(GstMemory *memory)
{
    return (struct slot_memory *)(memory->parent ? memory->parent : memory);
}

GstMemory *memory_wrap(GstPooldAllocator *allocator, struct link *link, const poold_slot *slot,
                       size_t start)
{
    struct slot_memory *self = g_new(struct slot_memory, 1);
    gst_memory_init(&self->memory, 0, GST_ALLOCATOR_CAST(allocator), NULL, slot->size, 0, start,
                    slot->size - start);
    self->data = slot->data;
    self->link = link_ref(link);
    self->slot = *slot;
    self->may_be_shared = TRUE;
    g_mutex_init(&self->lock);
    g_atomic_int_inc(&allocator->held);
    return &self->memory;
}

static GstMemory *allocate_slot(GstPooldAllocator *self, struct supply *supply, gsize size,
                                const GstAllocationParams *params)
{
    poold_slot slot;
    gsize total = params->prefix + size + params->padding;
    if (supply_take_for_upstream(supply, total, &self->is_flushing, &slot))
        return NULL;
    if ((uintptr_t)slot.data & params->align) {
        poold_release(supply_link(supply)->client, slot.handle);
        return NULL;
    }
    slot.size = total;
    GstMemory *memory = memory_wrap(self, supply_link(supply), &slot, params->prefix);
    whole_of(memory)->may_be_shared = FALSE;
    memory->size = size;
    memory->align = params->align;
    GST_MINI_OBJECT_FLAG_SET(memory, params->flags);
    if (params->flags & GST_MEMORY_FLAG_ZERO_PREFIXED)
        memset(slot.data, 0, params->prefix);
    if (params->flags & GST_MEMORY_FLAG_ZERO_PADDED)
        memset((guint8 *)slot.data + params->prefix + size, 0, params->padding);
    return memory;
}

static GstMemory *allocate(GstAllocator *allocator, gsize size, GstAllocationParams *params)
{
    GstPooldAllocator *self = (GstPooldAllocator *)allocator;
    GST_OBJECT_LOCK(self);
    struct supply *supply = self->supply ? supply_ref(self->supply) : NULL;
    GST_OBJECT_UNLOCK(self);
    GstMemory *memory = supply ? allocate_slot(self, supply, size, params) : NULL;
    supply_unref(supply);
    return memory ? memory : gst_allocator_alloc(NULL, size, params);
}

static void free_memory(GstAllocator *allocator, GstMemory *memory)
{
    struct slot_memory *self = (struct slot_memory *)memory;
    if (self->link) {
        if (self->slot.handle && poold_release(self->link->client, self->slot.handle))
            GST_INFO_OBJECT(allocator, "a release failed: %s", poold_last_error());
        link_unref(self->link);
        g_mutex_clear(&self->lock);
        g_atomic_int_add(&((GstPooldAllocator *)allocator)->held, -1);
    }
    g_free(self);
}

static gpointer map(GstMemory *memory, gsize size G_GNUC_UNUSED, GstMapFlags flags)
{
    struct slot_memory *self = whole_of(memory);
    if (!(flags & GST_MAP_WRITE))
        return self->data;
    g_mutex_lock(&self->lock);
    if (self->may_be_shared)
        self->may_be_shared = poold_take_over(self->link->client, &self->slot) != 0;
    gpointer data = self->may_be_shared ? NULL : self->data;
    g_mutex_unlock(&self->lock);
    return data;
}

static void unmap(GstMemory *memory G_GNUC_UNUSED)
{
}

static gsize length_of_part(const GstMemory *memory, gssize offset, gssize size)
{
    return size < 0 ? (gsize)MAX((gssize)memory->size - offset, 0) : (gsize)size;
}

static GstMemory *share(GstMemory *memory, gssize offset, gssize size)
{
    struct slot_memory *whole = whole_of(memory), *part = g_new0(struct slot_memory, 1);
    gst_memory_init(&part->memory, GST_MINI_OBJECT_FLAGS(whole) | GST_MEMORY_FLAG_READONLY,
                    memory->allocator, &whole->memory, memory->maxsize, memory->align,
                    memory->offset + offset, length_of_part(memory, offset, size));
    return &part->memory;
}

static GstMemory *copy(GstMemory *memory, gssize offset, gssize size)
{
    GstPooldAllocator *allocator = (GstPooldAllocator *)memory->allocator;
    GstAllocationParams params = {.align = memory->align};
    GstMemory *result = gst_allocator_alloc(NULL, length_of_part(memory, offset, size), &params);
    GstMapInfo target;
    if (!gst_memory_map(result, &target, GST_MAP_WRITE)) {
        gst_memory_unref(result);
        return NULL;
    }
    memcpy(target.data, whole_of(memory)->data + memory->offset + offset, target.size);
    gst_memory_unmap(result, &target);
    GST_OBJECT_LOCK(allocator);
    allocator->copies++;
    GST_OBJECT_UNLOCK(allocator);
    return result;
}

/* Each element is a client of its own, so a slot passes between two of them by a ticket. */
static gboolean export_locked(struct slot_memory *self, struct link *link, gboolean gives_away,
                              poold_slot *out)
{
    poold_client *owner = self->link->client;
    poold_handle ticket = 0;
    if (gives_away && self->link == link) {
        *out = self->slot;
        self->slot.handle = 0;
        return TRUE;
    }
    self->may_be_shared = TRUE;
    if (poold_share(owner, &self->slot, &ticket, 1))
        return FALSE;
    if (poold_claim(link->client, ticket, out)) {
        if (!poold_withdraw(owner, ticket, out))
            poold_release(owner, out->handle);
        return FALSE;
    }
    if (gives_away) { /* before the send, so that a lone consumer finds itself alone */
        poold_release(owner, self->slot.handle);
        self->slot.handle = 0;
    }
    return TRUE;
}

gboolean memory_export(GstMemory *memory, struct link *link, gboolean is_last_use, poold_slot *out)
{
    if (!GST_IS_POOLD_ALLOCATOR(memory->allocator))
        return FALSE;
    struct slot_memory *self = whole_of(memory);
    if (self->link != link && g_strcmp0(self->link->socket, link->socket))
        return FALSE;
    gboolean gives_away =
        is_last_use && !memory->parent && GST_MINI_OBJECT_REFCOUNT_VALUE(memory) == 1;
    g_mutex_lock(&self->lock);
    gboolean is_done = export_locked(self, link, gives_away, out);
    g_mutex_unlock(&self->lock);
    out->size = memory->offset + memory->size;
    return is_done;
}

GstPooldAllocator *allocator_new(void)
{
    return gst_object_ref_sink(g_object_new(gst_poold_allocator_get_type(), NULL));
}

void allocator_set_supply(GstPooldAllocator *allocator, struct supply *supply)
{
    GST_OBJECT_LOCK(allocator);
    struct supply *old = allocator->supply;
    allocator->supply = supply ? supply_ref(supply) : NULL;
    GST_OBJECT_UNLOCK(allocator);
    supply_unref(old);
}

void allocator_set_flushing(GstPooldAllocator *allocator, gboolean is_flushing)
{
    g_atomic_int_set(&allocator->is_flushing, is_flushing);
}

guint allocator_held(GstPooldAllocator *allocator)
{
    return (guint)g_atomic_int_get(&allocator->held);
}

guint64 allocator_copies(GstPooldAllocator *allocator)
{
    GST_OBJECT_LOCK(allocator);
    guint64 copies = allocator->copies;
    GST_OBJECT_UNLOCK(allocator);
    return copies;
}

static void gst_poold_allocator_class_init(GstPooldAllocatorClass *class)
{
    GST_ALLOCATOR_CLASS(class)->alloc = allocate;
    GST_ALLOCATOR_CLASS(class)->free = free_memory;
}

static void gst_poold_allocator_init(GstPooldAllocator *self)
{
    self->parent.mem_type = "PooldSlot";
    self->parent.mem_map = map;
    self->parent.mem_unmap = unmap;
    self->parent.mem_share = share;
    self->parent.mem_copy = copy;
}
