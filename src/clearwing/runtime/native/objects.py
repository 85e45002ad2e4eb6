"""The parts of CPython's and NumPy's binary interfaces that the runtime uses."""

from __future__ import annotations

from clearwing.runtime.dsl import F64, I8, I32, I64, PTR, VOID, Array, Global, Pointer, Struct, Value, external
from clearwing.runtime.native import system

OBJECTS, WORDS = Pointer(PTR), Pointer(I64)
OBJECT = Struct(references=I64, kind=PTR, size=I64, items=Array(PTR, 1))
LIST = Struct(references=I64, kind=PTR, size=I64, items=OBJECTS)
TYPE = Struct(head=Array(I64, 21), flags=I64)
DTYPE = Struct(head=Array(I64, 3), letters=Array(I8, 2), byte_order=I8, number=I32, flags=I64, itemsize=I64)

PAYLOAD = 16  # Where a Python float or complex, or a NumPy scalar, keeps its bytes.
BYTES_PAYLOAD = 32
IS_TUPLE, IS_DICT = 1 << 26, 1 << 29
EQUAL = 2

NONE, TRUE = (Global(f"_Py_{name}Struct", I8, external=True) for name in ("None", "True"))
BOOL_TYPE, INT_TYPE, FLOAT_TYPE, LIST_TYPE, DICT_TYPE = (
    Global(f"Py{name}_Type", I8, external=True) for name in ("Bool", "Long", "Float", "List", "Dict")
)
EXCEPTION, ATTRIBUTE_ERROR = (Global(f"PyExc_{name}", PTR, external=True) for name in ("Exception", "AttributeError"))

retain, release, vectorcall = system.Py_IncRef, system.Py_DecRef, system.PyObject_Vectorcall
length = external("PyObject_Size", I64, PTR)
compare = external("PyObject_RichCompareBool", I32, PTR, PTR, I32)
get_attribute = external("PyObject_GetAttr", PTR, PTR, PTR)
get_generic_attribute = external("PyObject_GenericGetAttr", PTR, PTR, PTR)
get_from_dict = external("PyDict_GetItem", PTR, PTR, PTR)
next_in_dict = external("PyDict_Next", I32, PTR, Pointer(I64), OBJECTS, OBJECTS)
get_from_context = external("PyContextVar_Get", I32, PTR, PTR, OBJECTS)
call = external("PyObject_CallNoArgs", PTR, PTR)
call_with = external("PyObject_CallOneArg", PTR, PTR, PTR)
as_int64 = external("PyLong_AsLongLongAndOverflow", I64, PTR, Pointer(I32))
new_int = system.PyLong_FromLongLong
new_float = external("PyFloat_FromDouble", PTR, F64)
new_tuple = external("PyTuple_New", PTR, I64)
new_instance = external("PyType_GenericAlloc", PTR, PTR, I64)
pending_error = external("PyErr_Occurred", PTR)
error_matches = external("PyErr_ExceptionMatches", I32, PTR)
clear_error = external("PyErr_Clear", VOID)
fetch_error = external("PyErr_Fetch", VOID, OBJECTS, OBJECTS, OBJECTS)
normalise_error = external("PyErr_NormalizeException", VOID, OBJECTS, OBJECTS, OBJECTS)
restore_error = external("PyErr_Restore", VOID, PTR, PTR, PTR)
get_traceback = external("PyException_GetTraceback", PTR, PTR)
set_traceback = external("PyException_SetTraceback", I32, PTR, PTR)


def type_of(item: Value) -> Value:
    return item.to(Pointer(OBJECT)).kind


def is_unshared(item: Value) -> Value:
    return item.to(Pointer(OBJECT)).references == 1


def has_flag(item: Value, flag: int) -> Value:
    return (type_of(item).to(Pointer(TYPE)).flags & flag) != 0


def size_of(sequence: Value) -> Value:
    return sequence.to(Pointer(OBJECT)).size


def items_of(tuple_: Value) -> Value:
    return tuple_.to(Pointer(OBJECT)).items


def retained(item: Value) -> Value:
    retain(item)
    return item
