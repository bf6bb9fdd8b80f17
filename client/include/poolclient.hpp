/* poold::slot is a move-only slot that releases itself, for C++11 and later (gcc 5, clang 9).
 * Nothing here throws: calls return 0 or a negative POOLD_E_* value, as in C. Those that can
 * wait are not noexcept, since pthread_cancel() unwinds through them.
 *
 *     poold::slot frame;
 *     if (frame.acquire(client, pool, 1000) == 0)
 *         fill(frame.data(), frame.size());
 *
 * Each call that moves a slot records its caller's line. A destructor or an assignment cannot learn
 * it, so those releases are recorded as this header's `~slot` and `operator=`; call release() where
 * the line matters. A slot must not outlive its client. */
#ifndef POOLCLIENT_HPP
#define POOLCLIENT_HPP

#include "poolclient.h"

namespace poold
{

/* Returns the caller's call site; pass no arguments. As a default argument it gives the site of the
 * outer call, so a wrapper can take `poold_site *site = poold::here()` and pass it on.
 *
 * poold_site_of() hashes its strings, so each thread remembers sites by their addresses. Hidden
 * visibility gives each shared object its own cache, which goes when it is unloaded: another object
 * may then be loaded with other strings at the same addresses. */
__attribute__((visibility("hidden"))) inline poold_site *
here(const char *file = __builtin_FILE(), int line = __builtin_LINE(),
     const char *function = __builtin_FUNCTION()) noexcept
{
    struct entry {
        const char *file;
        const char *function;
        int line;
        poold_site *site;
    };
    constexpr size_t entries = 64;
    static thread_local entry cache[entries];

    entry &known = cache[(reinterpret_cast<uintptr_t>(file) + static_cast<size_t>(line)) % entries];
    if (known.line != line || known.file != file || known.function != function)
        known = entry{file, function, line, poold_site_of(file, line, function)};
    return known.site;
}

class slot
{
  public:
    slot() noexcept = default;

    /* Takes over a slot that came from the C API. */
    slot(poold_client *client, const poold_slot &held) noexcept : client_(client), held_(held)
    {
    }

    slot(slot &&other) noexcept : client_(other.client_), held_(other.detach())
    {
    }

    slot &operator=(slot &&other) noexcept
    {
        if (this == &other)
            return *this;
        if (*this)
            release();
        client_ = other.client_;
        held_ = other.detach();
        return *this;
    }

    slot(const slot &) = delete;
    slot &operator=(const slot &) = delete;

    ~slot()
    {
        if (*this)
            release();
    }

    /* The next four calls release any slot that this object holds, and then take another. If they
     * fail, the object is empty. `client` must be the one that opened `pool` or `channel`. */
    int acquire(poold_client *client, poold_pool *pool, int timeout_ms, poold_site *site = here())
    {
        release(site);
        poold_slot got;
        return adopt(poold_acquire_at(pool, &got, timeout_ms, site), client, &got);
    }

    int try_acquire(poold_client *client, poold_pool *pool, poold_site *site = here()) noexcept
    {
        release(site);
        poold_slot got;
        return adopt(poold_try_acquire_at(pool, &got, site), client, &got);
    }

    int claim(poold_client *client, poold_handle ticket, poold_site *site = here()) noexcept
    {
        release(site);
        poold_slot got;
        return adopt(poold_claim_at(client, ticket, &got, site), client, &got);
    }

    int receive(poold_client *client, poold_channel *channel, int timeout_ms,
                poold_site *site = here())
    {
        release(site);
        poold_slot got;
        return adopt(poold_recv_at(channel, &got, timeout_ms, site), client, &got);
    }

    /* offer() and send() hand the slot off with `length` and tag(), and leave this object empty. If
     * they fail, it still has the slot, unless that was revoked. On an empty object they give
     * POOLD_E_INVALID. */
    int offer(size_t length, poold_handle *ticket, poold_site *site = here()) noexcept
    {
        poold_slot message = cut_to(length);
        return let_go(poold_offer_slot_at(client_, *this ? &message : nullptr, ticket, site));
    }

    int send(poold_channel *channel, size_t length, int timeout_ms, poold_site *site = here())
    {
        poold_slot message = cut_to(length);
        return let_go(poold_send_slot_at(channel, *this ? &message : nullptr, timeout_ms, site));
    }

    /* Releases the slot, if there is one. The object is then empty, even if the release failed. */
    int release(poold_site *site = here()) noexcept
    {
        return *this ? poold_release_at(client_, detach().handle, site) : 0;
    }

    /* Gives the slot to the caller, who must release it, and leaves this object empty. */
    poold_slot detach() noexcept
    {
        poold_slot held = held_;
        held_ = poold_slot();
        return held;
    }

    explicit operator bool() const noexcept
    {
        return held_.handle != 0;
    }

    poold_handle handle() const noexcept
    {
        return held_.handle;
    }

    void *data() const noexcept
    {
        return held_.data;
    }

    size_t size() const noexcept
    {
        return held_.size;
    }

    /* Finds the slot's descriptor and offset, as poold_slot_fd() does. */
    int descriptor(int *fd, uint64_t *offset) const noexcept
    {
        return poold_slot_fd(client_, held_.handle, fd, offset);
    }

    uint64_t tag() const noexcept
    {
        return held_.tag;
    }

    /* Sets the tag for the next offer() or send(). Until then it is the one that the slot had. */
    void set_tag(uint64_t value) noexcept
    {
        held_.tag = value;
    }

  private:
    poold_slot cut_to(size_t length) const noexcept
    {
        poold_slot message = held_;
        message.size = length;
        return message;
    }

    int let_go(int error) noexcept
    {
        if (error == 0 || error == POOLD_E_REVOKED)
            detach();
        return error;
    }

    int adopt(int error, poold_client *client, const poold_slot *got) noexcept
    {
        if (error == 0) {
            client_ = client;
            held_ = *got;
        }
        return error;
    }

    poold_client *client_ = nullptr;
    poold_slot held_ = poold_slot();
};

/* While this exists, the waits on a pool or a channel end with POOLD_E_ABORTED; see
 * poold_pool_interrupt(). Two of them on one object do not nest. */
class interruption
{
  public:
    explicit interruption(poold_pool *pool) noexcept : pool_(pool)
    {
        poold_pool_interrupt(pool);
    }

    explicit interruption(poold_channel *channel) noexcept : channel_(channel)
    {
        poold_channel_interrupt(channel);
    }

    interruption(const interruption &) = delete;
    interruption &operator=(const interruption &) = delete;

    ~interruption()
    {
        if (pool_)
            poold_pool_resume(pool_);
        if (channel_)
            poold_channel_resume(channel_);
    }

  private:
    poold_pool *pool_ = nullptr;
    poold_channel *channel_ = nullptr;
};

} // namespace poold

#endif
