/* The functions behind the macros, for callers that cannot use those. They record no site. */
#include "client/src/base/site_table.h"
#include "client/src/model/call_site.h"

int(poold_acquire)(poold_pool *pool, poold_slot *out, int timeout_ms)
{
    return poold_acquire_at(pool, out, timeout_ms, &no_site);
}

int(poold_try_acquire)(poold_pool *pool, poold_slot *out)
{
    return poold_try_acquire_at(pool, out, &no_site);
}

int(poold_acquire_many)(poold_pool *pool, poold_slot *out, size_t count, int timeout_ms)
{
    return poold_acquire_many_at(pool, out, count, timeout_ms, &no_site);
}

int(poold_acquire_with)(poold_pool *pool, poold_slot *out, size_t count,
                        const poold_acquire_options *options)
{
    return poold_acquire_with_at(pool, out, count, options, &no_site);
}

int(poold_acquire_size)(poold_client *client, size_t size, poold_slot *out, int timeout_ms)
{
    return poold_acquire_size_at(client, size, out, timeout_ms, &no_site);
}

int(poold_acquire_start)(poold_pool *pool, size_t count, const poold_acquire_options *options,
                         poold_pending **out)
{
    return poold_acquire_start_at(pool, count, options, out, &no_site);
}

int(poold_acquire_template)(poold_template *from, poold_slot *out,
                            const poold_acquire_options *options)
{
    return poold_acquire_template_at(from, out, options, &no_site);
}

int(poold_acquire_assembly)(poold_client *client, const poold_source *sources, size_t count,
                            poold_slot *out, const poold_acquire_options *options)
{
    return poold_acquire_assembly_at(client, sources, count, out, options, &no_site);
}

int(poold_release)(poold_client *client, poold_handle handle)
{
    return poold_release_at(client, handle, &no_site);
}

int(poold_release_many)(poold_client *client, const poold_slot *slots, size_t count)
{
    return poold_release_many_at(client, slots, count, &no_site);
}

int(poold_release_after)(poold_client *client, poold_handle handle, int delay_ms)
{
    return poold_release_after_at(client, handle, delay_ms, &no_site);
}

int(poold_release_pointer)(poold_client *client, const void *data)
{
    return poold_release_pointer_at(client, data, &no_site);
}

int(poold_release_all)(poold_client *client, poold_pool *pool, size_t *count)
{
    return poold_release_all_at(client, pool, count, &no_site);
}

int(poold_offer)(poold_client *client, poold_handle handle, size_t length, poold_handle *ticket)
{
    return poold_offer_at(client, handle, length, ticket, &no_site);
}

int(poold_offer_slot)(poold_client *client, const poold_slot *slot, poold_handle *ticket)
{
    return poold_offer_slot_at(client, slot, ticket, &no_site);
}

int(poold_claim)(poold_client *client, poold_handle ticket, poold_slot *out)
{
    return poold_claim_at(client, ticket, out, &no_site);
}

int(poold_withdraw)(poold_client *client, poold_handle ticket, poold_slot *out)
{
    return poold_withdraw_at(client, ticket, out, &no_site);
}

int(poold_share)(poold_client *client, poold_slot *slot, poold_handle *tickets, size_t count)
{
    return poold_share_at(client, slot, tickets, count, &no_site);
}

int(poold_send)(poold_channel *channel, poold_handle handle, size_t length, int timeout_ms)
{
    return poold_send_at(channel, handle, length, timeout_ms, &no_site);
}

int(poold_send_slot)(poold_channel *channel, const poold_slot *slot, int timeout_ms)
{
    return poold_send_slot_at(channel, slot, timeout_ms, &no_site);
}

int(poold_send_many)(poold_channel *channel, const poold_slot *slots, size_t count, int timeout_ms,
                     size_t *sent)
{
    return poold_send_many_at(channel, slots, count, timeout_ms, sent, &no_site);
}

int(poold_recv)(poold_channel *channel, poold_slot *out, int timeout_ms)
{
    return poold_recv_at(channel, out, timeout_ms, &no_site);
}

int(poold_recv_many)(poold_channel *channel, poold_slot *out, size_t capacity, int timeout_ms,
                     size_t *count)
{
    return poold_recv_many_at(channel, out, capacity, timeout_ms, count, &no_site);
}

poold_site *poold_site_of(const char *file, int line, const char *function)
{
    uint16_t id = site_intern_line(file, line < 0 ? 0 : (uint32_t)line, function, NULL, 0);
    return id == SITE_UNRECORDED ? NULL : site_entry(id);
}
