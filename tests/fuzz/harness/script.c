#include "tests/fuzz/harness/script.h"

#include <ctype.h>
#include <string.h>

#include "proto/wire/reader.h"

#define REMEMBERED 32
#define LONGEST_VALUE 70000

static struct memory {
    const char *key, *plural;
    unsigned count;
    struct {
        uint64_t number;
        char text[LIMIT_TOKEN + 1];
    } values[REMEMBERED];
} memories[] = {
    {.key = "handle", .plural = "handles"},     {.key = "ticket", .plural = "tickets"},
    {.key = "endpoint", .plural = "endpoints"}, {.key = "call", .plural = "calls"},
    {.key = "token", .plural = "tokens"},       {.key = "receipt", .plural = "receipts"}};

static void run_line(struct line *line, const struct command *command)
{
    size_t length = strcspn(line->text, " ");
    while (command->name &&
           (strlen(command->name) != length || memcmp(command->name, line->text, length) != 0))
        command++;
    line->rest = line->text;
    if (command->name)
        line_word(line);
    if (command->run)
        command->run(line);
}

void script_run(const uint8_t *data, size_t size, const struct command *commands)
{
    for (size_t i = 0; i < COUNT_OF(memories); i++)
        memories[i] = (struct memory){.key = memories[i].key, .plural = memories[i].plural};
    for (size_t at = 0, lines = 0; at < size && lines < SCRIPT_LINES; lines++) {
        struct line line;
        const uint8_t *end = memchr(data + at, '\n', size - at);
        size_t length = end ? (size_t)(end - data) - at : size - at;
        line.size = length < sizeof line.text ? length : sizeof line.text - 1;
        memcpy(line.text, data + at, line.size);
        line.text[line.size] = '\0';
        at += length + 1;
        if (line.size && *line.text != ';')
            run_line(&line, commands);
    }
}

char *line_word(struct line *line)
{
    char *word = line->rest + strspn(line->rest, " ");
    line->rest = word + strcspn(word, " ");
    if (*line->rest)
        *line->rest++ = '\0';
    return word;
}

uint64_t line_number(struct line *line)
{
    return strtoull(line_word(line), NULL, 0);
}

size_t line_bytes(struct line *line, char **bytes)
{
    char *to = *bytes = line->rest, *end = line->text + line->size;
    for (const char *at = line->rest; at < end; at++) {
        if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            *to++ = (char)strtoul((char[]){at[1], at[2], 0}, NULL, 16);
            at += 2;
        } else {
            *to++ = *at;
        }
    }
    return (size_t)(to - *bytes);
}

static void put_remembered(struct writer *writer, const char *key, const char *name)
{
    struct memory *memory = memories;
    while (memory < memories + COUNT_OF(memories) - 1 &&
           strncmp(name, memory->key, strlen(memory->key)) != 0)
        memory++;
    size_t age = strtoul(name + strcspn(name, "0123456789"), NULL, 10);
    size_t at = (memory->count - 1 - age) % REMEMBERED;
    if (*memory->values[at].text)
        put_text(writer, key, memory->values[at].text);
    else
        put_uint(writer, key, memory->values[at].number);
}

static void put_filler(struct writer *writer, const char *key, const char *word)
{
    static char filler[LONGEST_VALUE + 1];
    size_t size = strtoul(word + 1, NULL, 10) % LONGEST_VALUE;
    memset(filler, 'x', size);
    filler[size] = '\0';
    if (*word == '#')
        put_bytes(writer, key, filler, size);
    else
        put_text(writer, key, filler);
}

static void put_scalar(struct writer *writer, const char *key, const char *word)
{
    char *end;
    uint64_t number = strtoull(word, &end, 0);
    if (*word && !*end && *word == '-')
        put_int(writer, key, (int64_t)number);
    else if (*word && !*end)
        put_uint(writer, key, number);
    else if (*word == '$')
        put_remembered(writer, key, word + 1);
    else if (*word == '#' || *word == '*')
        put_filler(writer, key, word);
    else if (strcmp(word, "true") == 0 || strcmp(word, "false") == 0)
        put_bool(writer, key, *word == 't');
    else
        put_text(writer, key, strcmp(word, "nil") == 0 ? NULL : word + (*word == '"'));
}

// NOLINTBEGIN(misc-no-recursion): bounded by LIMIT_DEPTH

void line_put_value(struct line *line, struct writer *writer, const char *key, const char *word)
{
    if (writer->depth >= LIMIT_DEPTH || (*word != '{' && *word != '[')) {
        put_scalar(writer, key, word);
        return;
    }
    if (*word == '{') {
        put_map(writer, key);
        line_put_pairs(line, writer);
    } else {
        put_array(writer, key);
        while (*(word = line_word(line)) && *word != ']')
            line_put_value(line, writer, NULL, word);
    }
    put_end(writer);
}

void line_put_pairs(struct line *line, struct writer *writer)
{
    for (char *word; *(word = line_word(line)) && *word != '}';) {
        const char *key = strsep(&word, "=");
        line_put_value(line, writer, key, word ? word : "true");
    }
}

static struct memory *memory_for(const msgpack_object *key)
{
    for (size_t i = 0; i < COUNT_OF(memories); i++)
        if (key->via.str.size > 1 && *key->via.str.ptr == *memories[i].key &&
            (object_is_text(key, memories[i].key) || object_is_text(key, memories[i].plural)))
            return &memories[i];
    return NULL;
}

static void remember(const msgpack_object *object, struct memory *memory)
{
    if (object->type == MSGPACK_OBJECT_MAP) {
        for (uint32_t i = 0; i < object->via.map.size; i++)
            remember(&object->via.map.ptr[i].val, memory_for(&object->via.map.ptr[i].key));
    } else if (object->type == MSGPACK_OBJECT_ARRAY) {
        for (uint32_t i = 0; i < object->via.array.size; i++)
            remember(&object->via.array.ptr[i], memory);
    } else if (memory && object->type == MSGPACK_OBJECT_STR) {
        snprintf(memory->values[memory->count++ % REMEMBERED].text, LIMIT_TOKEN + 1, "%.*s",
                 (int)object->via.str.size, object->via.str.ptr);
    } else if (memory && object->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        *memory->values[memory->count % REMEMBERED].text = '\0';
        memory->values[memory->count++ % REMEMBERED].number = object->via.u64;
    }
}

// NOLINTEND(misc-no-recursion)

void script_remember(const msgpack_object *reply)
{
    remember(reply, NULL);
}
