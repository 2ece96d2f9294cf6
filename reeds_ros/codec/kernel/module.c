/* The Python module reeds_ros.codec._kernel, whose functions _kernel.pyi describes. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "bitplane.h"

static bool require(bool holds, const char *otherwise) {
    if (!holds) PyErr_SetString(PyExc_ValueError, otherwise);
    return holds;
}

static int to_format(PyObject *tuple, void *address) {
    int width, height, bit_depth, step;
    if (!PyArg_Parse(tuple, "(iiii)", &width, &height, &bit_depth, &step)) return 0;
    bitplane_format *format = address;
    *format = (bitplane_format){width, height, bit_depth, step};
    return require(bitplane_format_is_valid(*format), "the frame format is outside the limits");
}

static bool check_strip_rows(int rows) {
    return require(bitplane_strip_rows_are_valid(rows), "a strip has 8, 16, 24 ... 32768 rows");
}

static bool check_frame(const Py_buffer *frame, bitplane_format format, int storage, int avx2) {
    size_t expected = bitplane_frame_bytes(format, storage);
    if ((size_t)frame->len != expected) {
        PyErr_Format(PyExc_ValueError, "the frame has %zd bytes, but %ux%u needs %zu", frame->len,
                     format.width, format.height, expected);
        return false;
    }
    return require(!avx2 || bitplane_has_avx2(), "this processor has no AVX2");
}

static const char *layout_name(bitplane_format format) {
    return format.step == 1 ? "mono" : format.step == 2 ? "Bayer" : "unknown layout";
}

static PyObject *raise_failure(bitplane_result result, bitplane_format format,
                               const Py_buffer *packet) {
    PyObject *error = PyExc_ValueError;
    const uint8_t *header = packet->buf;
    switch (result.status) {
    case BITPLANE_SAMPLE_TOO_LARGE:
        return PyErr_Format(error, "row %u has a sample that does not fit in %u bits", result.row,
                            format.bit_depth);
    case BITPLANE_NOT_BITPLANE:
        return PyErr_Format(error, "the packet does not start with a bitplane header");
    case BITPLANE_OTHER_VERSION:
        return PyErr_Format(error, "the packet has bitplane version %u, but this release reads "
                            "only version %u%s", header[3], BITPLANE_VERSION,
                            header[3] > BITPLANE_VERSION ? "; upgrade reeds_ros" : "");
    case BITPLANE_OTHER_FORMAT: {
        bitplane_format stored = bitplane_read_format(header);
        return PyErr_Format(error, "the packet holds %ux%u %u-bit %s, not %ux%u %u-bit %s",
                            stored.width, stored.height, stored.bit_depth, layout_name(stored),
                            format.width, format.height, format.bit_depth, layout_name(format));
    }
    case BITPLANE_BAD_STRIP_TABLE:
        return PyErr_Format(error, "the bitplane packet is cut short or damaged: its strips do "
                            "not add up to its %zd bytes", packet->len);
    case BITPLANE_BAD_STRIP:
        return PyErr_Format(error, "the bitplane packet is damaged in the strip from row %u",
                            result.row);
    default:
        return PyErr_NoMemory();
    }
}

static PyObject *packet_capacity(PyObject *Py_UNUSED(module), PyObject *args) {
    bitplane_format format;
    int strip_rows;
    if (!PyArg_ParseTuple(args, "O&i", to_format, &format, &strip_rows)) return NULL;
    if (!check_strip_rows(strip_rows)) return NULL;
    return PyLong_FromSize_t(bitplane_packet_capacity(format, strip_rows));
}

static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *args) {
    bitplane_format format;
    Py_buffer frame, packet;
    int strip_rows, storage, avx2;
    if (!PyArg_ParseTuple(args, "O&iy*iw*p", to_format, &format, &strip_rows, &frame, &storage,
                          &packet, &avx2))
        return NULL;
    PyObject *size = NULL;
    if (check_strip_rows(strip_rows) &&
        require(storage >= STORAGE_UINT8 && storage <= STORAGE_PACKED10, "unknown storage") &&
        require(storage != STORAGE_PACKED10 || format.bit_depth == 10,
                "packed 10-bit input needs a bit depth of 10") &&
        check_frame(&frame, format, storage, avx2) &&
        require((size_t)packet.len >= bitplane_packet_capacity(format, strip_rows),
                "there is too little room for the packet")) {
        bitplane_result result;
        Py_BEGIN_ALLOW_THREADS
        result = bitplane_encode(format, strip_rows, frame.buf, storage, packet.buf, avx2);
        Py_END_ALLOW_THREADS
        size = result.status ? raise_failure(result, format, &packet)
                             : PyLong_FromSize_t(result.size);
    }
    PyBuffer_Release(&frame);
    PyBuffer_Release(&packet);
    return size;
}

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *args) {
    bitplane_format format;
    Py_buffer packet, frame;
    int storage, avx2;
    if (!PyArg_ParseTuple(args, "O&y*w*ip", to_format, &format, &packet, &frame, &storage, &avx2))
        return NULL;
    PyObject *none = NULL;
    if (require(storage == STORAGE_UINT8 || storage == STORAGE_UINT16, "unknown storage") &&
        check_frame(&frame, format, storage, avx2)) {
        bitplane_result result;
        Py_BEGIN_ALLOW_THREADS
        result = bitplane_decode(format, packet.buf, packet.len, frame.buf, storage, avx2);
        Py_END_ALLOW_THREADS
        none = result.status ? raise_failure(result, format, &packet) : Py_NewRef(Py_None);
    }
    PyBuffer_Release(&packet);
    PyBuffer_Release(&frame);
    return none;
}

static PyObject *has_avx2(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(bitplane_has_avx2());
}

static PyMethodDef methods[] = {
    {"packet_capacity", packet_capacity, METH_VARARGS, NULL},
    {"encode", encode, METH_VARARGS, NULL},
    {"decode", decode, METH_VARARGS, NULL},
    {"has_avx2", has_avx2, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_size = -1, .m_methods = methods,
};

PyMODINIT_FUNC PyInit__kernel(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddIntMacro(module, STORAGE_UINT8) ||
                   PyModule_AddIntMacro(module, STORAGE_UINT16) ||
                   PyModule_AddIntMacro(module, STORAGE_PACKED10)))
        Py_CLEAR(module);
    return module;
}
