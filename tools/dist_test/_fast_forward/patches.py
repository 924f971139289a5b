"""Replaces functions, also those written in C, and puts them back.

Setting `time.sleep` would miss `from time import sleep` and `def retry(sleep=time.sleep)`. So a
built-in function is changed in place, as time-machine does it. That library does not serve here:
it moves the wall clock alone, for all threads alike, and a command's environment may lack it.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import types
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]

_METH_VARARGS_AND_KEYWORDS = 0x3
_HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8
_MISSING = object()


class Unsupported(Exception):
    """This interpreter's functions cannot be replaced."""


class _Definition(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Builtin(ctypes.Structure):
    """CPython's PyCFunctionObject, after the header that all objects have."""

    _fields_ = tuple(
        (name, ctypes.c_void_p) for name in ("definition", "self", "module", "weak", "vectorcall")
    )


class Patches(contextlib.ExitStack):
    """Each method takes a `wrap`, which makes the replacement from the original."""

    def attribute(self, owner: Any, name: str, wrap: Callable[[Function], Any]) -> None:
        """Replaces an attribute of a module or of any class."""
        before = vars(owner).get(name, _MISSING)
        _assign(owner, name, wrap(getattr(owner, name)))
        self.callback(_assign, owner, name, before)

    def builtin(self, function: Function, wrap: Callable[[Function], Function]) -> None:
        """Changes what a built-in function does, for all who hold it. A mock is left alone."""
        if not isinstance(function, types.BuiltinFunctionType):
            return
        fields = _fields_of(function)
        before = _Builtin.from_buffer_copy(fields[0])
        # The C function gets `self` as its first argument, so PyObject_Call calls `self`.
        # That is a module, so that the function still prints and pickles as it did.
        replacement = staticmethod(wrap(original(function)))
        target = type("Target", (types.ModuleType,), {"__call__": replacement})("target")
        call = ctypes.cast(ctypes.pythonapi.PyObject_Call, ctypes.c_void_p)
        was = _Definition.from_address(before.definition)
        definition = _Definition(was.name, call, _METH_VARARGS_AND_KEYWORDS, was.doc)

        def install(definition_at: int, self_at: int, vectorcall: int | None) -> None:
            # One assignment, so that no thread sees half of it.
            fields[0] = _Builtin(definition_at, self_at, before.module, fields[0].weak, vectorcall)

        def restore(_kept_alive: object) -> None:
            install(before.definition, before.self, before.vectorcall)
            # A class waits for the collector. Meanwhile the next run would find our copy of the
            # function and copy that too, so their number would double with each run.
            del type(target).__call__
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(target))

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(target))
        self.callback(restore, (function, definition))
        install(ctypes.addressof(definition), id(target), None)


def original(function: Function) -> Function:
    """Returns a copy of a built-in function, which later changes to that one do not reach."""
    if not isinstance(function, types.BuiltinFunctionType):
        return function
    fields = _fields_of(function)[0]
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    new = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    copy: Function = new(fields.definition, fields.self, fields.module)
    return copy


def _fields_of(function: types.BuiltinFunctionType) -> Any:
    fields = ctypes.cast(id(function) + object.__basicsize__, ctypes.POINTER(_Builtin))
    size = object.__basicsize__ + ctypes.sizeof(_Builtin)
    if type(function).__basicsize__ != size or fields[0].self != id(function.__self__):
        raise Unsupported("this Python lays out its built-in functions in an unknown way")
    return fields


def _assign(owner: Any, name: str, value: object) -> None:
    flags = owner.__flags__ if isinstance(owner, type) else _HEAP_TYPE
    if flags & _HEAP_TYPE and not flags & _IMMUTABLE_TYPE:
        delattr(owner, name) if value is _MISSING else setattr(owner, name, value)
        return
    (members,) = gc.get_referents(vars(owner))
    replaced = members.get(name)  # The type's cache points at it until the last line.
    if value is _MISSING:
        del members[name]
    else:
        members[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    del replaced
