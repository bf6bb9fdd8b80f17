/* The config reader. A refusal must be one printable line that names the file, and a pool that is
 * accepted must have settings that read back the same from their own text. */
#include <errno.h>
#include <string.h>

#include "daemon/config/file.h"
#include "daemon/config/load.h"
#include "tests/fuzz/harness/harness.h"

/* No real file is read: one has as many bytes as the number in its name. */
MOCK(int, config_file_read)
(const char *path, size_t limit, bool regular_only, struct file_contents *contents)
{
    const char *digits = strpbrk(path, "0123456789");
    size_t size = digits ? strtoul(digits, NULL, 10) : 0;
    *contents = (struct file_contents){0};
    if (!digits)
        return ENOENT;
    if (size > limit || size > 1 << 20)
        return EFBIG;
    *contents = (struct file_contents){.bytes = calloc(1, size + 1), .size = size};
    return 0;
}

static void check_refusal(const char *text)
{
    expect(strncmp(text, "poold.conf:", 11) == 0 && strlen(text) > 16, "no place or cause: %s",
           text);
    for (const char *at = text; *at; at++)
        expect((unsigned char)*at >= ' ' && *at != 0x7f, "a control character is in: %s", text);
}

static void check_pool(const struct pool_settings *settings)
{
    char text[POOL_KEY_COUNT * (SETTING_TEXT_MAX + 32)] = "[pool p]\n", value[SETTING_TEXT_MAX];
    struct config_error error;
    expect(settings->slot_size && settings->stride >= settings->slot_size &&
               settings->slots <= settings->reserve && settings->reserve <= LIMIT_SLOTS &&
               settings->grow_by,
           "a pool was accepted whose sizes do not add up");
    for (enum pool_key key = 0; key < POOL_KEY_COUNT; key++) {
        size_t length = strlen(text);
        if (pool_settings_is_given(settings, key))
            snprintf(text + length, sizeof text - length, "%s = %s\n", pool_key_name(key),
                     pool_settings_format(settings, key, value));
    }
    struct config *again = config_parse("again", text, strlen(text), &error);
    expect(again, "%s\n%s", error.text, text);
    for (enum pool_key key = 0; key < POOL_KEY_COUNT; key++)
        expect(pool_settings_get(settings, key) == pool_settings_get(&again->pools->settings, key),
               "%s reads back differently from:\n%s", pool_key_name(key), text);
    config_free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct config_error error;
    struct config *config = config_parse("poold.conf", (const char *)data, size, &error);
    if (!config)
        check_refusal(error.text);
    for (size_t i = 0; config && i < config->pool_count; i++)
        check_pool(&config->pools[i].settings);
    config_free(config);
    return 0;
}
