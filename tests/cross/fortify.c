/* Debian's msgpack-c is built for glibc. Only its printing, which poold does not use, calls what
 * musl lacks. */
#include <stdlib.h>

void __fprintf_chk(void);
void __snprintf_chk(void);

void __fprintf_chk(void)
{
    abort();
}

void __snprintf_chk(void)
{
    abort();
}
