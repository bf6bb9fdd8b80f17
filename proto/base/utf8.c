/* This also runs inside other people's programs, so it uses iconv(), which needs neither a locale
 * nor, for this pair of encodings, any file. */
#include "proto/base/utf8.h"

#include <errno.h>
#include <iconv.h>
#include <pthread.h>
#include <string.h>

#define NO_CONVERTER ((iconv_t)-1)

static iconv_t converter = NO_CONVERTER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The converter carries nothing from one call to the next, so a child needs only a fresh lock. */
static void reset_lock(void)
{
    pthread_mutex_init(&lock, NULL);
}

/* The converter is opened at load, before the program's own constructors. At first use would be
 * too late: iconv_open() takes a lock in glibc, which a forked child may inherit locked. */
__attribute__((constructor(101))) static void open_converter(void)
{
    int saved_errno = errno;
    converter = iconv_open("WCHAR_T", "UTF-8");
    pthread_atfork(NULL, NULL, reset_lock);
    errno = saved_errno;
}

/* For a plugin that is unloaded. At exit, another thread may still be using the converter. */
__attribute__((destructor(101))) static void close_converter(void)
{
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    if (converter != NO_CONVERTER)
        iconv_close(converter);
    converter = NO_CONVERTER;
    pthread_mutex_unlock(&lock);
}

size_t utf8_decode(const char *text, uint32_t *code)
{
    *code = (unsigned char)*text;
    if (*code < 0x80)
        return 1;

    wchar_t wide = 0;
    char *in = (char *)text, *out = (char *)&wide;
    size_t in_left = strnlen(text, 4), out_left = sizeof wide;
    int saved_errno = errno;
    pthread_mutex_lock(&lock);
    if (converter != NO_CONVERTER)
        iconv(converter, &in, &in_left, &out, &out_left);
    pthread_mutex_unlock(&lock);
    errno = saved_errno;

    /* glibc accepts values beyond the end of Unicode. */
    if (out_left > 0 || wide > 0x10ffff)
        return 1;
    *code = (uint32_t)wide;
    return (size_t)(in - text);
}
