#include "client/src/base/sized_struct.h"

#include <string.h>

#include "client/src/base/error.h"

int copy_sized(void *ours, size_t our_size, const void *theirs)
{
    size_t size = theirs ? *(const size_t *)theirs : 0;
    memset(ours, 0, our_size);
    if (theirs && (size < sizeof size || size > 4096))
        return error_set(E_INVALID, "the struct's `size` must be set to its sizeof");
    for (size_t at = our_size; at < size; at++)
        if (((const char *)theirs)[at])
            return error_set(E_VERSION, "the struct sets a field that this library does not know");
    if (size)
        memcpy(ours, theirs, size < our_size ? size : our_size);
    return 0;
}
