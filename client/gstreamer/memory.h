/* Slots as GstMemory. A memory holds its slot, or a reference to it, until it is freed. It can be
 * mapped for writing only while nobody else reads the slot; otherwise GStreamer makes a copy. */
#ifndef CLIENT_GSTREAMER_MEMORY_H
#define CLIENT_GSTREAMER_MEMORY_H

#include "client/gstreamer/supply.h"

G_DECLARE_FINAL_TYPE(GstPooldAllocator, gst_poold_allocator, GST, POOLD_ALLOCATOR, GstAllocator)

/* An allocator waits for a slot. It gives ordinary memory if it has no supply, is flushing or meets
 * an error, which is left for the sink to meet again and report. */
GstPooldAllocator *allocator_new(void);
void allocator_set_supply(GstPooldAllocator *allocator, struct supply *supply);
void allocator_set_flushing(GstPooldAllocator *allocator, gboolean is_flushing);

/* These count the slots that its memories hold, and the copies that have been made of them. */
guint allocator_held(GstPooldAllocator *allocator);
guint64 allocator_copies(GstPooldAllocator *allocator);

/* Makes a memory of the slot's bytes from `start` on, which will release the slot. */
GstMemory *memory_wrap(GstPooldAllocator *allocator, struct link *link, const poold_slot *slot,
                       size_t start);

/* Gives `link` a handle of its own for the slot behind a memory, whose bytes are those from
 * memory->offset to out->size. With `is_last_use`, the memory may lose the slot, and can then only
 * be freed. It fails if the memory is no slot of that daemon. */
gboolean memory_export(GstMemory *memory, struct link *link, gboolean is_last_use, poold_slot *out);

#endif
