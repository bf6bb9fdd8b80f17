#include "client/python/src/lock.h"

#ifdef Py_GIL_DISABLED

#include <stdbool.h>
#include <stddef.h>

/* A critical section is let go whenever its thread detaches. Only this object's mutex is used. */
static PyObject lock;
static _Thread_local size_t depth;

void lock_begin(PyCriticalSection *section)
{
    PyCriticalSection_Begin(section, &lock);
    depth++;
}

void lock_end(PyCriticalSection *section)
{
    depth--;
    PyCriticalSection_End(section);
}

void lock_after_fork(void)
{
    if (!depth) /* it may just have been passed to a waiting thread, which is not here */
        lock.ob_mutex = (PyMutex){0};
}

/* ---- Methods and functions ---- */

struct locked {
    PyObject ob_base;
    vectorcallfunc call;
    PyObject *inner;
};

static PyObject *locked_run(PyObject *self, PyObject *const *values, size_t count, PyObject *names)
{
    LOCKED;
    return PyObject_Vectorcall(((struct locked *)self)->inner, values, count, names);
}

static PyObject *locked_bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type))
{
    return instance ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *locked_attribute(PyObject *self, PyObject *name)
{
    return PyObject_GetAttr(((struct locked *)self)->inner, name);
}

static PyTypeObject locked_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "poolclient._core._Locked",
    .tp_basicsize = sizeof(struct locked),
    .tp_flags = Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_vectorcall_offset = offsetof(struct locked, call),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = locked_bind,
    .tp_getattro = locked_attribute,
};

static int wrap_call(PyObject *dict, PyObject *name, PyObject *inner)
{
    struct locked *locked = PyObject_New(struct locked, &locked_type);
    if (!locked)
        return -1;
    locked->call = locked_run;
    locked->inner = Py_NewRef(inner);
    int result = PyDict_SetItem(dict, name, &locked->ob_base);
    Py_DECREF(locked);
    return result;
}

/* ---- Properties ---- */

static PyObject *locked_get(PyObject *self, void *closure)
{
    const PyGetSetDef *inner = closure;
    LOCKED;
    return inner->get(self, inner->closure);
}

static int locked_set(PyObject *self, PyObject *value, void *closure)
{
    const PyGetSetDef *inner = closure;
    LOCKED;
    return inner->set(self, value, inner->closure);
}

static int wrap_property(PyGetSetDescrObject *property)
{
    PyGetSetDef *inner = property->d_getset, *outer = PyMem_Malloc(sizeof *outer);
    if (!outer) {
        PyErr_NoMemory();
        return -1;
    }
    *outer =
        (PyGetSetDef){inner->name, locked_get, inner->set ? locked_set : NULL, inner->doc, inner};
    property->d_getset = outer;
    return 0;
}

/* ---- The module ---- */

static int wrap_all(PyObject *dict, bool is_module)
{
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &name, &value);) {
        bool is_call =
            is_module ? PyCFunction_Check(value) : Py_IS_TYPE(value, &PyMethodDescr_Type);
        if ((is_call && wrap_call(dict, name, value) < 0) ||
            (!is_call && Py_IS_TYPE(value, &PyGetSetDescr_Type) &&
             wrap_property((PyGetSetDescrObject *)value) < 0))
            return -1;
    }
    return 0;
}

int lock_module(PyObject *module)
{
    PyObject *dict = PyModule_GetDict(module), *value;
    if (PyType_Ready(&locked_type) < 0 || wrap_all(dict, true) < 0)
        return -1;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, NULL, &value);) {
        if (!PyType_Check(value) || PyExceptionClass_Check(value))
            continue;
        PyType_Modified((PyTypeObject *)value);
        if (wrap_all(((PyTypeObject *)value)->tp_dict, false) < 0)
            return -1;
    }
    return PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
}

#endif
