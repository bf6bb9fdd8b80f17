/* Call sites, for programs that cannot use the macros of poolclient.h. */
#include "client/src/base/site_table.h"
#include "client/src/model/call_site.h"

poold_site *poold_site_of(const char *file, int line, const char *function)
{
    return site_by_id(site_intern_line(file, line < 0 ? 0 : (uint32_t)line, function, NULL, 0));
}

/* Defines the function that a macro of the same name hides. It calls name_at(), with no site. */
#define WITHOUT_SITE(name, parameters, ...)      \
    int(name) parameters                         \
    {                                            \
        return name##_at(__VA_ARGS__, &no_site); \
    }

// clang-format off
WITHOUT_SITE(poold_acquire, (poold_pool *pool, poold_slot *out, int timeout_ms),
    pool, out, timeout_ms)
WITHOUT_SITE(poold_try_acquire, (poold_pool *pool, poold_slot *out), pool, out)
WITHOUT_SITE(poold_acquire_many, (poold_pool *pool, poold_slot *out, size_t count, int timeout_ms),
    pool, out, count, timeout_ms)
WITHOUT_SITE(poold_acquire_with, (poold_pool *pool, poold_slot *out, size_t count,
    const poold_acquire_options *options), pool, out, count, options)
WITHOUT_SITE(poold_acquire_size, (poold_client *client, size_t size, poold_slot *out,
    int timeout_ms), client, size, out, timeout_ms)
WITHOUT_SITE(poold_acquire_start, (poold_pool *pool, size_t count,
    const poold_acquire_options *options, poold_pending **out), pool, count, options, out)
WITHOUT_SITE(poold_acquire_template, (poold_template *from, poold_slot *out,
    const poold_acquire_options *options), from, out, options)
WITHOUT_SITE(poold_acquire_assembly, (poold_client *client, const poold_source *sources,
    size_t count, poold_slot *out, const poold_acquire_options *options),
    client, sources, count, out, options)
WITHOUT_SITE(poold_release, (poold_client *client, poold_handle handle), client, handle)
WITHOUT_SITE(poold_release_many, (poold_client *client, const poold_slot *slots, size_t count),
    client, slots, count)
WITHOUT_SITE(poold_release_after, (poold_client *client, poold_handle handle, int delay_ms),
    client, handle, delay_ms)
WITHOUT_SITE(poold_release_pointer, (poold_client *client, const void *data), client, data)
WITHOUT_SITE(poold_release_all, (poold_client *client, poold_pool *pool, size_t *count),
    client, pool, count)
WITHOUT_SITE(poold_offer, (poold_client *client, poold_handle handle, size_t length,
    poold_handle *ticket), client, handle, length, ticket)
WITHOUT_SITE(poold_offer_slot, (poold_client *client, const poold_slot *slot, poold_handle *ticket),
    client, slot, ticket)
WITHOUT_SITE(poold_offer_tied, (poold_client *client, const poold_slot *slot, poold_keeper keeper,
    poold_handle *ticket), client, slot, keeper, ticket)
WITHOUT_SITE(poold_join, (poold_client *client, poold_handle shared, poold_slot *out),
    client, shared, out)
WITHOUT_SITE(poold_claim, (poold_client *client, poold_handle ticket, poold_slot *out),
    client, ticket, out)
WITHOUT_SITE(poold_withdraw, (poold_client *client, poold_handle ticket, poold_slot *out),
    client, ticket, out)
WITHOUT_SITE(poold_share, (poold_client *client, poold_slot *slot, poold_handle *tickets,
    size_t count), client, slot, tickets, count)
WITHOUT_SITE(poold_send, (poold_channel *channel, poold_handle handle, size_t length,
    int timeout_ms), channel, handle, length, timeout_ms)
WITHOUT_SITE(poold_send_slot, (poold_channel *channel, const poold_slot *slot, int timeout_ms),
    channel, slot, timeout_ms)
WITHOUT_SITE(poold_send_many, (poold_channel *channel, const poold_slot *slots, size_t count,
    int timeout_ms, size_t *sent), channel, slots, count, timeout_ms, sent)
WITHOUT_SITE(poold_recv, (poold_channel *channel, poold_slot *out, int timeout_ms),
    channel, out, timeout_ms)
WITHOUT_SITE(poold_recv_many, (poold_channel *channel, poold_slot *out, size_t capacity,
    int timeout_ms, size_t *count), channel, out, capacity, timeout_ms, count)
WITHOUT_SITE(poold_send_message, (poold_channel *channel, poold_message *message, int timeout_ms),
    channel, message, timeout_ms)
WITHOUT_SITE(poold_recv_message, (poold_channel *channel, poold_message *out, int timeout_ms),
    channel, out, timeout_ms)
WITHOUT_SITE(poold_latest, (poold_client *client, const char *name, poold_message *out),
    client, name, out)
WITHOUT_SITE(poold_take_over, (poold_client *client, poold_slot *slot), client, slot)
WITHOUT_SITE(poold_call, (poold_channel *channel, poold_message *request, poold_message *reply,
    int timeout_ms), channel, request, reply, timeout_ms)
WITHOUT_SITE(poold_call_start, (poold_channel *channel, poold_message *request, int timeout_ms,
    uint64_t *call), channel, request, timeout_ms, call)
WITHOUT_SITE(poold_call_finish, (poold_channel *channel, uint64_t call, poold_message *reply,
    int timeout_ms), channel, call, reply, timeout_ms)
WITHOUT_SITE(poold_reply, (poold_channel *channel, poold_message *reply), channel, reply)
// clang-format on
