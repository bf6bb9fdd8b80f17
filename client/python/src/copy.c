#include "client/python/src/copy.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

#define STREAMING_FROM ((size_t)16 << 20) /* less is better left in the cache, for its reader */
#define LINE 64
#define FETCH_AHEAD 8192

/* Copies past the caches, for reading too, which memcpy() does not. */
__attribute__((target("avx2"))) static void stream(char *to, const char *from, size_t size)
{
    size_t at = -(uintptr_t)to % LINE;
    memcpy(to, from, at);
    for (; at + FETCH_AHEAD < size; at += LINE) {
        _mm_prefetch(from + at + FETCH_AHEAD, _MM_HINT_NTA);
        for (size_t half = at; half < at + LINE; half += sizeof(__m256i))
            _mm256_stream_si256((void *)(to + half),
                                _mm256_loadu_si256((const void *)(from + half)));
    }
    _mm_sfence(); /* orders those stores before the hand-off's */
    memcpy(to + at, from + at, size - at);
}
#endif

static void copy(char *to, const char *from, size_t size)
{
#ifdef __x86_64__ /* the gain depends on the processor, and was measured on AMD's */
    if (size >= STREAMING_FROM && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2")) {
        stream(to, from, size);
        return;
    }
#endif
    memcpy(to, from, size);
}

PyObject *copy_buffer(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer to, from;
    if (!PyArg_ParseTuple(arguments, "w*y*", &to, &from))
        return NULL;
    int is_equal = to.len == from.len;
    if (is_equal) {
        PyThreadState *state = PyEval_SaveThread();
        copy(to.buf, from.buf, (size_t)to.len);
        PyEval_RestoreThread(state);
    }
    PyBuffer_Release(&to);
    PyBuffer_Release(&from);
    return is_equal ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the lengths differ");
}
