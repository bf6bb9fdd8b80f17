#include "client/src/base/tsan.h"

#include "client/src/base/mapping.h"

WEAK void __tsan_acquire(void *address);
WEAK void __tsan_release(void *address);
WEAK void AnnotateIgnoreWritesBegin(const char *file, int line);
WEAK void AnnotateIgnoreWritesEnd(const char *file, int line);

static long order;

bool tsan_is_present(void)
{
    return __tsan_acquire && __tsan_release && AnnotateIgnoreWritesBegin && AnnotateIgnoreWritesEnd;
}

void tsan_give(void)
{
    if (__tsan_release)
        __tsan_release(&order);
}

void tsan_take(void)
{
    if (__tsan_acquire)
        __tsan_acquire(&order);
}

bool tsan_begin_hiding(void)
{
    bool is_present = tsan_is_present();
    if (is_present)
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    return is_present;
}

void tsan_end_hiding(const bool *is_present)
{
    if (*is_present)
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}
