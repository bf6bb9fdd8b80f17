#include "client/python/src/site.h"

#define CACHE_BITS 10
#define CAPSULE "poolclient.Site"

/* Sites are cached by instruction, since finding a line number walks the function's table. An entry
 * holds a reference to its code object, so that no other can get that address. */
static struct entry {
    PyObject *code;
    long instruction;
    poold_site *site;
    bool is_in_package;
} cache[1 << CACHE_BITS];

static PyObject *package_folder;
static PyObject *f_lasti;

int site_configure(PyObject *folder)
{
    package_folder = Py_NewRef(folder);
    f_lasti = PyUnicode_InternFromString("f_lasti");
    return f_lasti ? 0 : -1;
}

static void describe(PyFrameObject *frame, struct entry *entry)
{
    PyObject *file = PyObject_GetAttrString(entry->code, "co_filename");
    PyObject *path = file ? PyUnicode_EncodeFSDefault(file) : NULL;
    PyObject *name = path ? PyObject_GetAttrString(entry->code, "co_qualname") : NULL;
    const char *function = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    if (function)
        entry->is_in_package =
            PyUnicode_Tailmatch(file, package_folder, 0, PY_SSIZE_T_MAX, -1) == 1;
    if (function && !entry->is_in_package)
        entry->site = poold_site_of(PyBytes_AsString(path), PyFrame_GetLineNumber(frame), function);
    PyErr_Clear();
    Py_XDECREF(file);
    Py_XDECREF(path);
    Py_XDECREF(name);
}

static struct entry look_up(PyFrameObject *frame)
{
    PyObject *instruction = PyObject_GetAttr((PyObject *)frame, f_lasti);
    if (!instruction) {
        PyErr_Clear();
        return (struct entry){0};
    }
    struct entry found = {.code = (PyObject *)PyFrame_GetCode(frame),
                          .instruction = PyLong_AsLong(instruction)};
    Py_DECREF(instruction);
    uint64_t key = (uintptr_t)found.code ^ (uint64_t)found.instruction << 40;
    struct entry *entry = &cache[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CACHE_BITS)];
    PyObject *spare = found.code;
    if (entry->code == found.code && entry->instruction == found.instruction) {
        found = *entry;
    } else {
        describe(frame, &found);
        spare = entry->code;
        *entry = found;
    }
    Py_XDECREF(spare);
    return found;
}

poold_site *site_of_caller(void)
{
    PyObject *frame = f_lasti ? Py_XNewRef((PyObject *)PyEval_GetFrame()) : NULL;
    struct entry entry = {0};
    while (frame && frame != Py_None && (entry = look_up((PyFrameObject *)frame)).is_in_package) {
        PyObject *outer = PyObject_GetAttrString(frame, "f_back");
        if (!outer)
            PyErr_Clear();
        Py_DECREF(frame);
        frame = outer;
    }
    Py_XDECREF(frame);
    return entry.site;
}

bool argument_site(PyObject *given, poold_site **out)
{
    if (given && !PyCapsule_IsValid(given, CAPSULE)) {
        PyErr_SetString(PyExc_TypeError, "site must be None, or come from poolclient.here()");
        return false;
    }
    *out = given ? PyCapsule_GetPointer(given, CAPSULE) : site_of_caller();
    return true;
}

PyObject *site_here(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    poold_site *site = site_of_caller();
    return site ? PyCapsule_New(site, CAPSULE, NULL) : Py_NewRef(Py_None);
}
