/* On a free-threaded Python, one lock does for this module what the GIL does elsewhere: it is held
 * throughout each call from Python, and let go wherever the GIL would be. With a GIL, all of this
 * compiles to nothing. */
#pragma once

#include "client/python/src/interpreter.h"

#ifdef Py_GIL_DISABLED

/* Holds the lock until the end of the function. Methods, properties and the module's functions get
 * that from lock_module(), so only a type's other slots, such as its deallocator, say it. */
#define LOCKED                                                        \
    __attribute__((cleanup(lock_end))) PyCriticalSection locked_call; \
    lock_begin(&locked_call)

void lock_begin(PyCriticalSection *section);
void lock_end(PyCriticalSection *section);
/* Call once the module has all its types. Returns -1 with an exception. */
int lock_module(PyObject *module);
/* Call in a forked child. */
void lock_after_fork(void);

#else

#define LOCKED ((void)0)
#define lock_module(module) 0
#define lock_after_fork() ((void)0)

#endif
