/* poolclient._core: the part of the package that must be fast, or that guards memory. The classes
 * that programs see are subclasses, in Python. */
#include <pthread.h>

#include "client/python/src/arrays.h"
#include "client/python/src/copy.h"
#include "client/python/src/endpoint.h"
#include "client/python/src/errors.h"
#include "client/python/src/fork.h"
#include "client/python/src/loan.h"
#include "client/python/src/pending.h"
#include "client/python/src/signals.h"
#include "client/python/src/site.h"
#include "client/python/src/slot.h"
#include "client/python/src/types.h"
#include "client/python/src/view.h"

static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyTypeObject *class;
    PyObject *folder;
    if (!PyArg_ParseTuple(arguments, "O!U", &PyType_Type, &class, &folder))
        return NULL;
    if (!PyType_IsSubtype(class, slot_type))
        return PyErr_Format(PyExc_TypeError, "%R is not a class of slots", class);
    slot_class = (PyTypeObject *)Py_NewRef((PyObject *)class);
    if (site_configure(folder) < 0)
        return NULL;
    return Py_NewRef(Py_None);
}

/* Python may not free the objects that are alive when it ends, but no view is used after this. */
static void after_python(void)
{
    list_for_each(struct connection, connection, &connections, in_process)
        slots_release_finished(connection);
}

static void after_fork(void)
{
    process_generation++;
    lock_after_fork();
    endpoints_after_fork();
    signals_after_fork();
}

/* The type is never freed. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpecWithBases(spec, (PyObject *)base);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool add_types(PyObject *module)
{
    PyTypeObject *endpoint = add_type(module, &endpoint_spec, NULL);
    return endpoint && (client_type = add_type(module, &client_spec, endpoint)) &&
           (pool_type = add_type(module, &pool_spec, endpoint)) &&
           add_type(module, &template_spec, endpoint) &&
           add_type(module, &channel_spec, endpoint) &&
           (pending_type = add_type(module, &pending_spec, NULL)) &&
           (view_type = add_type(module, &view_spec, NULL)) &&
           (slot_class = slot_type = add_type(module, &slot_spec, NULL));
}

static PyMethodDef functions[] = {
    {"here", site_here, METH_NOARGS,
     "here()\n--\n\nThe line that is running, for the `site` argument of a later call."},
    {"_configure", configure, METH_VARARGS, NULL},
    {"_arrays_size", arrays_size, METH_O, NULL},
    {"_copy", copy_buffer, METH_VARARGS, NULL},
    {"_lent_type", loan_make_type, METH_O, NULL},
    {"_before_fork", fork_before, METH_NOARGS, NULL},
    {"_after_fork_in_parent", fork_in_parent, METH_NOARGS, NULL},
    {"_after_fork_in_child", fork_in_child, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "poolclient._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    if (pthread_atfork(NULL, NULL, after_fork) != 0)
        return PyErr_NoMemory();
    Py_AtExit(after_python);
    PyObject *module = PyModule_Create(&definition);
    if (module && (signals_init() < 0 || errors_add(module) < 0 || !add_types(module) ||
                   PyModule_AddStringConstant(module, "_VERSION", poold_version()) < 0 ||
                   lock_module(module) < 0))
        Py_CLEAR(module);
    return module;
}
