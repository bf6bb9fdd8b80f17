/* Move-only slots, channels, messages and calls that end themselves, for C++11 and later (gcc 5,
 * clang 9). Nothing here throws: calls return 0 or a negative POOLD_E_* value, as in C. Those that
 * can wait are not noexcept, since pthread_cancel() unwinds through them.
 *
 *     poold::slot frame;
 *     if (frame.acquire(client, pool, 1000) == 0)
 *         fill(frame.data(), frame.size());
 *
 * Each call that moves a slot records its caller's line. A destructor or an assignment cannot learn
 * it, so those releases are recorded as this header's `~slot` and `operator=`; call release() where
 * the line matters. No object may outlive its client. */
#ifndef POOLCLIENT_HPP
#define POOLCLIENT_HPP

#include <cstring>
#include <type_traits>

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

    /* Makes a shared slot writable, or gives POOLD_E_BUSY while it has other readers. */
    int take_over(poold_site *site = here()) noexcept
    {
        int error = poold_take_over_at(client_, *this ? &held_ : nullptr, site);
        return error ? let_go(error) : 0;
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

    /* Sets how many bytes a message carries. A send refuses more than the slot has. */
    void set_size(size_t length) noexcept
    {
        held_.size = length;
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
    friend class message;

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

/* The defaults, to change before channel::open(). */
struct channel_options : poold_channel_options {
    channel_options() noexcept : poold_channel_options()
    {
        size = sizeof(poold_channel_options);
    }
};

/* One end of a channel, which closes itself. It converts to the pointer that other calls take. */
class channel
{
  public:
    channel() noexcept = default;

    channel(channel &&other) noexcept : raw_(other.raw_)
    {
        other.raw_ = nullptr;
    }

    channel &operator=(channel &&other) noexcept
    {
        poold_channel *taken = other.raw_;
        other.raw_ = nullptr;
        close();
        raw_ = taken;
        return *this;
    }

    ~channel()
    {
        close();
    }

    /* Closes any channel that this object has, and opens another. */
    int open(poold_client *client, const char *name, int role,
             const channel_options &options = channel_options()) noexcept
    {
        close();
        return poold_channel_open_with(client, name, role, &options, &raw_);
    }

    void close() noexcept
    {
        poold_channel_close(raw_);
        raw_ = nullptr;
    }

    operator poold_channel *() const noexcept
    {
        return raw_;
    }

    /* The rest are the poold_channel_ calls with these names. */
    int fd() const noexcept
    {
        return poold_channel_fd(raw_);
    }

    uint64_t dropped() const noexcept
    {
        return poold_channel_dropped(raw_);
    }

    int peers(poold_peers *out) const noexcept
    {
        return poold_channel_peers(raw_, out);
    }

    int peers_fd() const noexcept
    {
        return poold_channel_peers_fd(raw_);
    }

    int wait_for_peer(int timeout_ms) const
    {
        return poold_channel_wait_for_peer(raw_, timeout_ms);
    }

    int wait_for_change(poold_peers *known, int timeout_ms) const
    {
        return poold_channel_wait_for_change(raw_, known, timeout_ms);
    }

  private:
    poold_channel *raw_ = nullptr;
};

/* A slot with a header, or a header alone. One that was received can be sent as it is. */
class message
{
  public:
    /* If this is empty, so is the message. Its tag is the message's even then. */
    slot payload;

    /* Gives POOLD_E_LIMIT, and changes nothing, for more than POOLD_MAX_HEADER bytes. */
    int set_header(const void *bytes, size_t length) noexcept
    {
        if (length > POOLD_MAX_HEADER)
            return POOLD_E_LIMIT;
        if (length)
            std::memmove(raw_.header, bytes, length);
        raw_.header_size = length;
        return 0;
    }

    template <typename T> void set_header(const T &value) noexcept
    {
        set_header(&value, size_as_header<T>());
    }

    /* Returns false, and changes nothing, unless the header has the size of a T. */
    template <typename T> bool get_header(T *out) const noexcept
    {
        if (raw_.header_size != size_as_header<T>())
            return false;
        std::memcpy(out, raw_.header, sizeof *out);
        return true;
    }

    const void *header() const noexcept
    {
        return raw_.header;
    }

    size_t header_size() const noexcept
    {
        return raw_.header_size;
    }

    /* While this is set, a send shares the payload and leaves a read-only reference in its place,
     * even if the send then fails. A receive clears it. */
    void set_keep(bool keeps) noexcept
    {
        raw_.keep = keeps;
    }

    /* The next four are the fields of poold_message. */
    uint32_t sender() const noexcept
    {
        return raw_.sender;
    }

    uint64_t sequence() const noexcept
    {
        return raw_.sequence;
    }

    int64_t sent_ns() const noexcept
    {
        return raw_.sent_ns;
    }

    uint64_t call_id() const noexcept
    {
        return raw_.call;
    }

    /* The next two hand the payload off as slot::send() does, and leave the header. */
    int send(poold_channel *to, int timeout_ms, poold_site *site = here())
    {
        return sent(poold_send_message_at(to, outgoing(), timeout_ms, site));
    }

    /* Answers a request with this message, which may be that request itself. */
    int reply_to(const message &request, poold_channel *service, poold_site *site = here()) noexcept
    {
        raw_.call = request.raw_.call;
        return sent(poold_reply_at(service, outgoing(), site));
    }

    /* The next three release the payload, and take another message. If they fail, it is empty. */
    int receive(poold_client *client, poold_channel *from, int timeout_ms,
                poold_site *site = here())
    {
        return arrived(poold_recv_message_at(from, incoming(site), timeout_ms, site), client);
    }

    int latest(poold_client *client, const char *name, poold_site *site = here()) noexcept
    {
        return arrived(poold_latest_at(client, name, incoming(site), site), client);
    }

    /* Takes the reply to a call, or to any if `id` is 0, as poold_call_finish() does. */
    int receive_reply(poold_client *client, poold_channel *service, uint64_t id, int timeout_ms,
                      poold_site *site = here())
    {
        return arrived(poold_call_finish_at(service, id, incoming(site), timeout_ms, site), client);
    }

    /* Sends this as a request, and waits for the reply, which may be this message too unless it is
     * kept. After a failure, the payload is still here if it had not gone. */
    int call(poold_client *client, poold_channel *service, message *reply, int timeout_ms,
             poold_site *site = here())
    {
        if (!reply || (reply == this && raw_.keep))
            return POOLD_E_INVALID;
        poold_message answer = poold_message();
        int error;
        {
            /* The request may have gone when a cancellation unwinds through the wait. */
            struct follower {
                message *request;
                ~follower()
                {
                    request->follow_payload();
                }
            } follows{this};
            error = poold_call_at(service, outgoing(), &answer, timeout_ms, site);
        }
        if (error)
            return payload.let_go(error);
        *reply->incoming(site) = answer;
        return reply->arrived(0, client);
    }

  private:
    friend class pending_call;

    template <typename T> static constexpr size_t size_as_header() noexcept
    {
        static_assert(std::is_trivially_copyable<T>::value && !std::is_pointer<T>::value,
                      "a header is copied as bytes, to another process");
        static_assert(sizeof(T) <= POOLD_MAX_HEADER, "a header has POOLD_MAX_HEADER bytes at most");
        return sizeof(T);
    }

    poold_message *outgoing() noexcept
    {
        raw_.slot = payload.held_;
        return &raw_;
    }

    void follow_payload() noexcept
    {
        if (raw_.slot.handle)
            payload.held_ = raw_.slot;
        else if (payload)
            payload.detach();
    }

    int sent(int error) noexcept
    {
        follow_payload();
        return !payload || (raw_.keep && !error) ? error : payload.let_go(error);
    }

    poold_message *incoming(poold_site *site) noexcept
    {
        payload.release(site);
        payload.detach(); /* for an empty one's tag */
        std::memset(&raw_, 0, offsetof(poold_message, header));
        return &raw_;
    }

    int arrived(int error, poold_client *client) noexcept
    {
        return payload.adopt(error, client, &raw_.slot);
    }

    poold_message raw_ = poold_message();
};

/* A call in flight, which is cancelled unless it is finished. It must not outlive its channel. */
class pending_call
{
  public:
    pending_call() noexcept = default;

    pending_call(pending_call &&other) noexcept : service_(other.service_), id_(other.id_)
    {
        other.id_ = 0;
    }

    pending_call &operator=(pending_call &&other) noexcept
    {
        uint64_t taken = other.id_;
        other.id_ = 0;
        cancel();
        service_ = other.service_;
        id_ = taken;
        return *this;
    }

    ~pending_call()
    {
        cancel();
    }

    /* Cancels any call that this object has, and sends a request as message::send() would. */
    int start(poold_channel *service, message *request, int timeout_ms, poold_site *site = here())
    {
        cancel();
        if (!request)
            return POOLD_E_INVALID;
        uint64_t started = 0;
        int error = poold_call_start_at(service, request->outgoing(), timeout_ms, &started, site);
        service_ = service;
        id_ = error ? 0 : started;
        return request->sent(error);
    }

    /* Waits for the reply. Success and POOLD_E_NO_SERVER leave this object empty. */
    int finish(poold_client *client, message *reply, int timeout_ms, poold_site *site = here())
    {
        if (!id_ || !reply)
            return POOLD_E_INVALID;
        int error = reply->receive_reply(client, service_, id_, timeout_ms, site);
        if (error == 0 || error == POOLD_E_NO_SERVER)
            id_ = 0;
        return error;
    }

    void cancel() noexcept
    {
        if (id_)
            poold_call_cancel(service_, id_);
        id_ = 0;
    }

    /* The reply's call_id(), or 0 if this object is empty. */
    uint64_t id() const noexcept
    {
        return id_;
    }

  private:
    poold_channel *service_ = nullptr;
    uint64_t id_ = 0;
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
