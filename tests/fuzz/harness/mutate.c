/* These mutations replace whole lines and whole values, so that a script or a config file keeps its
 * form. A third of the time, libFuzzer's own mutations of bytes are used instead. */
#include <stdbool.h>
#include <string.h>

#include "tests/fuzz/harness/harness.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t most, unsigned seed);

struct span {
    size_t at, size;
};

static const char edges[] =
    "0 1 2 3 4 5 7 8 15 16 17 63 64 65 100 255 256 1023 1024 1025 4095 4096 16384 65535 65536 "
    "16777216 2147483647 2147483648 4294967295 4294967296 9223372036854775807 "
    "18446744073709551615 -1 -2 nil true false [ { *63 *64 *300 #1 $handle0 $handle1 $ticket0";

/* Returns the span around a random place that has none of `separators`. */
static struct span pick(const uint8_t *data, size_t size, const char *separators, unsigned *seed)
{
    size_t from = size ? (size_t)rand_r(seed) % size : 0, to = from;
    while (from && !strchr(separators, data[from - 1]))
        from--;
    while (to < size && !strchr(separators, data[to]))
        to++;
    return (struct span){from, to - from};
}

static struct span pick_line(const uint8_t *data, size_t size, unsigned *seed)
{
    struct span line = pick(data, size, "\n", seed);
    line.size += line.at + line.size < size;
    return line;
}

/* Tries a few times to find a number or a word after `=`, and otherwise returns any word. */
static struct span pick_value(const uint8_t *data, size_t size, unsigned *seed)
{
    struct span word = {0, 0};
    for (int tries = 0; tries < 8; tries++) {
        word = pick(data, size, " =\n", seed);
        if (word.at && word.size && (data[word.at - 1] == '=' || data[word.at] <= '9'))
            break;
    }
    return word;
}

static size_t replace(uint8_t *data, size_t size, size_t most, struct span old, const uint8_t *from,
                      struct span new)
{
    uint8_t copy[1024];
    if (new.size > sizeof copy || size - old.size + new.size > most)
        return size;
    memcpy(copy, from + new.at, new.size);
    memmove(data + old.at + new.size, data + old.at + old.size, size - old.at - old.size);
    memcpy(data + old.at, copy, new.size);
    return size - old.size + new.size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    const uint8_t *values = (const uint8_t *)edges;
    struct span line = pick_line(data, size, &seed), value = pick_value(data, size, &seed);
    switch (rand_r(&seed) % 9) {
    case 0:
        return replace(data, size, most, line, data, (struct span){0, 0});
    case 1:
    case 2:
        return replace(data, size, most, (struct span){line.at, 0}, data,
                       pick_line(data, size, &seed));
    case 3:
        return replace(data, size, most, value, data, pick_value(data, size, &seed));
    case 4:
    case 5:
        return replace(data, size, most, value, values, pick(values, sizeof edges - 1, " ", &seed));
    default:
        return LLVMFuzzerMutate(data, size, most);
    }
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t most, unsigned seed)
{
    size = size < most ? size : most;
    memcpy(out, data, size);
    for (int lines = 1 + rand_r(&seed) % 4; lines; lines--) {
        struct span place = {pick_line(out, size, &seed).at, 0};
        size = replace(out, size, most, place, other, pick_line(other, other_size, &seed));
    }
    return size;
}
