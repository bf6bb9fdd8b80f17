#include "daemon/config/load.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/file.h"
#include "daemon/config/sections.h"
#include "proto/base/bounds.h"

/* Sections are verified in this order. */
static const struct section_type *const types[] = {&pool_section, &daemon_section,
                                                   &template_section, &channel_section, NULL};

/* Fills in the error, and returns NULL. Line 0 stands for the file as a whole. */
static struct config *report(struct config_error *error, const char *path, unsigned line,
                             const struct cause *cause)
{
    char shown[sizeof error->text - sizeof cause->text - 16];
    escape_and_shorten(shown, sizeof shown, path);
    if (line)
        snprintf(error->text, sizeof error->text, "%s:%u: %s", shown, line, cause->text);
    else
        snprintf(error->text, sizeof error->text, "%s: %s", shown, cause->text);
    return NULL;
}

static struct config *report_errno(struct config_error *error, const char *path, int number)
{
    struct cause cause;
    if (number == EFBIG)
        refuse_with(&cause, "too large; a config file may have %s",
                    quantity_describe_size(CONFIG_FILE_MAX).text);
    else
        refuse_with(&cause, "cannot read it: %s", strerror(number));
    return report(error, path, 0, &cause);
}

/* Writes UTF-8 to `out`, which has room for twice *size, and updates *size. A lone surrogate or an
 * odd last byte becomes U+FFFD, so that it does no harm in a comment. */
static bool convert_utf16(char *out, const char *bytes, size_t *size, struct cause *cause)
{
    iconv_t converter = iconv_open("UTF-8", *bytes == '\xfe' ? "UTF-16BE" : "UTF-16LE");
    if (converter == (iconv_t)-1)
        return refuse_with(cause, "the C library cannot load its converter for UTF-16; "
                                  "save the file as UTF-8 text");
    char *in = (char *)bytes + 2, *end = out;
    size_t left = *size - 2, room = 2 * *size;
    while (left > 0 && iconv(converter, &in, &left, &end, &room) == (size_t)-1) {
        size_t skipped = at_most(left, 2);
        in += skipped;
        left -= skipped;
        end = stpcpy(end, "\ufffd");
        room -= strlen("\ufffd");
    }
    iconv_close(converter);
    *end = '\0';
    *size = (size_t)(end - out);
    return true;
}

/* Copies the file's bytes to `text` as UTF-8, and reads them from there. */
static bool decode_and_read(struct config_reader *reader, char *text, const char *bytes,
                            size_t size)
{
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0)) {
        if (!convert_utf16(text, bytes, &size, &reader->cause))
            return false;
    } else if (size > 0) {
        memcpy(text, bytes, size);
    }
    return config_reader_run(reader, text, size);
}

struct config *config_parse(const char *path, const char *bytes, size_t size,
                            struct config_error *error)
{
    if (size > CONFIG_FILE_MAX)
        return report_errno(error, path, EFBIG);
    char *text = calloc(2 * size + 1, 1);
    struct config_reader reader = {.config = config_new(path), .path = path, .types = types};
    struct config *config = NULL;
    if (!text || !reader.config)
        report_errno(error, path, ENOMEM);
    else if (decode_and_read(&reader, text, bytes, size))
        config = reader.config;
    else
        report(error, path, reader.error_line, &reader.cause);
    if (!config)
        config_free(reader.config);
    free(text);
    return config;
}

struct config *config_load(const char *path, struct config_error *error)
{
    struct file_contents contents;
    int number = config_file_read(path, CONFIG_FILE_MAX, false, &contents);
    if (number)
        return report_errno(error, path, number);
    struct config *config = config_parse(path, (const char *)contents.bytes, contents.size, error);
    free(contents.bytes);
    return config;
}
