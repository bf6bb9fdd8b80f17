#include "client/ctl/messages/recording.h"

#include <assert.h>
#include <endian.h>
#include <inttypes.h>

#include "client/ctl/output/units.h"

#define MAGIC "POOLDREC"
#define VERSION 1

/* All numbers are little-endian. */
struct file_start {
    char magic[8];
    uint32_t version;
    uint32_t mode;
    char type[128];
};

enum entry_kind {
    ENTRY_SLOT = 1,
    ENTRY_EMPTY,
    ENTRY_END
};

/* The header follows it, and then the payload. */
struct entry {
    uint32_t kind;
    uint32_t header_size;
    uint64_t length;
    uint64_t time_ns;
    uint64_t tag; /* The end has the count of messages here. */
    uint64_t dropped;
};

static_assert(sizeof(struct file_start) == 144 && sizeof(struct entry) == 40, "no padding");

void recording_write_start(FILE *out, const struct recording_origin *origin)
{
    struct file_start start = {.version = htole32(VERSION),
                               .mode = htole32((uint32_t)origin->mode)};
    memcpy(start.magic, MAGIC, sizeof start.magic);
    memcpy(start.type, origin->type, sizeof start.type);
    fwrite(&start, sizeof start, 1, out);
}

/* The conversion is the same in both directions. */
static struct entry little_endian(struct entry entry)
{
    return (struct entry){htole32(entry.kind),   htole32(entry.header_size),
                          htole64(entry.length), htole64(entry.time_ns),
                          htole64(entry.tag),    htole64(entry.dropped)};
}

static void write_entry(FILE *out, struct entry entry)
{
    entry = little_endian(entry);
    fwrite(&entry, sizeof entry, 1, out);
}

void recording_write_message(FILE *out, const struct message *message, int64_t time_ns)
{
    write_entry(out, (struct entry){message->is_empty ? ENTRY_EMPTY : ENTRY_SLOT,
                                    (uint32_t)message->header_size, message->length,
                                    (uint64_t)time_ns, message->tag, message->dropped});
    fwrite(message->header, 1, message->header_size, out);
    if (message->length)
        fwrite(message->bytes, 1, message->length, out);
}

void recording_write_end(FILE *out, int64_t count, uint64_t dropped, int64_t time_ns)
{
    write_entry(out, (struct entry){ENTRY_END, 0, 0, (uint64_t)time_ns, (uint64_t)count, dropped});
}

static bool refuse(const struct recording_reader *reader, const char *state, const char *cause)
{
    print_error("%s is %s after %s: %s", reader->input.name, state,
                units_count(reader->count, "message").text, cause);
    return false;
}

static bool cut_short(const struct recording_reader *reader)
{
    return refuse(reader, "cut short", "its recorder did not finish, or the copy is incomplete");
}

static bool read_some(const struct recording_reader *reader, void *bytes, size_t most, size_t *got)
{
    int error = stream_read(&reader->input, bytes, most, got);
    if (error)
        print_error("cannot read %s: %s", reader->input.name, strerror(error));
    return !error;
}

static bool read_exactly(const struct recording_reader *reader, void *bytes, size_t size)
{
    size_t got = 0;
    return read_some(reader, bytes, size, &got) && (got == size || cut_short(reader));
}

bool recording_read_start(struct recording_reader *reader)
{
    struct file_start start = {0};
    size_t got = 0;
    if (!read_some(reader, &start, sizeof start, &got))
        return false;
    if (memcmp(start.magic, MAGIC, sizeof start.magic) != 0) {
        print_error("%s is not a recording from \"poolctl record\"", reader->input.name);
        return false;
    }
    if (got < sizeof start)
        return cut_short(reader);
    if (le32toh(start.version) != VERSION) {
        print_error("%s is a recording of version %" PRIu32 ", and this poolctl reads version %d",
                    reader->input.name, le32toh(start.version), VERSION);
        return false;
    }
    uint32_t mode = le32toh(start.mode);
    if ((mode != POOLD_QUEUE && mode != POOLD_BROADCAST) || start.type[sizeof start.type - 1])
        return refuse(reader, "damaged", "its mode or its type is impossible");
    reader->origin.mode = (int)mode;
    memcpy(reader->origin.type, start.type, sizeof start.type);
    return true;
}

/* Returns what is wrong with the entry, or NULL. */
static const char *fault_of(const struct recording_reader *reader, const struct entry *entry)
{
    if (entry->kind < ENTRY_SLOT || entry->kind > ENTRY_END)
        return "the next entry is of no known kind";
    if (entry->header_size > (entry->kind == ENTRY_END ? 0 : POOLD_MAX_HEADER) ||
        entry->length > (entry->kind == ENTRY_SLOT ? SIZE_MAX / 2 : 0))
        return "the next entry has an impossible size";
    if (entry->time_ns > INT64_MAX || (int64_t)entry->time_ns < reader->time_ns)
        return "the next entry has an impossible time";
    if (entry->dropped > INT64_MAX - reader->dropped)
        return "the next entry has an impossible count of drops";
    if (entry->kind == ENTRY_END && entry->tag != (uint64_t)reader->count)
        return "its end counts another number";
    return NULL;
}

static bool check_nothing_follows(const struct recording_reader *reader)
{
    char byte;
    size_t got = 0;
    return read_some(reader, &byte, 1, &got) &&
           (got == 0 || refuse(reader, "damaged", "more follows its end"));
}

bool recording_read_message(struct recording_reader *reader, struct message *message)
{
    struct entry entry;
    if (!read_exactly(reader, &entry, sizeof entry))
        return false;
    entry = little_endian(entry);
    const char *fault = fault_of(reader, &entry);
    if (fault)
        return refuse(reader, "damaged", fault);
    reader->dropped += entry.dropped;
    if (entry.kind == ENTRY_END) {
        reader->is_whole = check_nothing_follows(reader);
        return false;
    }
    message->is_empty = entry.kind == ENTRY_EMPTY;
    message->tag = entry.tag;
    message->header_size = entry.header_size;
    message->length = message->copied = 0;
    if (!read_exactly(reader, message->header, message->header_size) ||
        !message_read(message, &reader->input, (size_t)entry.length))
        return false;
    if (message->length < entry.length)
        return cut_short(reader);
    reader->time_ns = (int64_t)entry.time_ns;
    reader->count++;
    return true;
}
