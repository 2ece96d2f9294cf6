/* The Python face of the area scaler. It checks everything that area.c takes on trust. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "area.h"

static bool is_picture(const Py_buffer *view) {
  return (view->ndim == 2 || (view->ndim == 3 && view->shape[2] == 3)) && view->len > 0 &&
         view->shape[0] <= INT32_MAX && view->shape[1] <= INT32_MAX &&
         (!strcmp(view->format, "B") || !strcmp(view->format, "H"));
}

static Picture picture_of(const Py_buffer *view) {
  return (Picture){view->buf, (size_t)view->shape[1], (size_t)view->shape[0]};
}

static bool crop_fits(double origin, double step, size_t target, size_t source) {
  const double rounding_px = 1e-6;
  return origin >= 0 && step >= 1 && origin + step * (double)target <= (double)source + rounding_px;
}

static PyObject *scale_views(const Py_buffer *source, const Py_buffer *target, Scaling s,
                             bool portable) {
  if (!is_picture(source) || !is_picture(target) || source->ndim != target->ndim ||
      source->itemsize != target->itemsize)
    return PyErr_Format(PyExc_ValueError, "pictures must be alike: uint8 or uint16, mono or colour");
  s.source = picture_of(source);
  s.target = picture_of(target);
  s.channels = source->ndim == 3 ? 3 : 1;
  s.sample_bytes = (size_t)source->itemsize;
  if (!crop_fits(s.left_px, s.step_px, s.target.width, s.source.width) ||
      !crop_fits(s.top_px, s.step_px, s.target.height, s.source.height))
    return PyErr_Format(PyExc_ValueError, "the crop enlarges or leaves the source");
  bool ok;
  Py_BEGIN_ALLOW_THREADS
  ok = scale_by_area(&s, portable);
  Py_END_ALLOW_THREADS
  return ok ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *scale(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *source, *target, *result = NULL;
  Scaling s = {0};
  int portable;
  if (!PyArg_ParseTuple(arguments, "OOdddp", &source, &target, &s.left_px, &s.top_px, &s.step_px,
                        &portable))
    return NULL;
  const int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT;
  Py_buffer source_view, target_view;
  if (PyObject_GetBuffer(source, &source_view, flags)) return NULL;
  if (!PyObject_GetBuffer(target, &target_view, flags | PyBUF_WRITABLE)) {
    result = scale_views(&source_view, &target_view, s, portable);
    PyBuffer_Release(&target_view);
  }
  PyBuffer_Release(&source_view);
  return result;
}

static PyMethodDef methods[] = {{"scale", scale, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModuleDef_Init(&module); }
