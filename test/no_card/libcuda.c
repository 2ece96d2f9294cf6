// A libcuda.so.1 for NVIDIA's Python bindings to load. Its functions are in driver_stand_in.py.
#include <Python.h>

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found) {
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("driver_stand_in");
    PyObject *address = module ? PyObject_CallMethod(module, "address_of", "s", name) : NULL;
    if (!address) Py_FatalError("driver_stand_in.py has failed");
    *function = PyLong_AsVoidPtr(address);
    Py_DECREF(address);
    Py_DECREF(module);
    PyGILState_Release(lock);
    return 0;
}
