"""A small binding of <reel/reel_c.h>, with nothing but Python's own ctypes.

It loads the library that REEL_LIBRARY names, or else the installed one.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint32, c_void_p, py_object
from typing import Any, Self

ABI_VERSION = 1 << 16
NONE, BOOL, INT, DTYPE, REAL, STRING, TENSOR, INTS, REALS, TENSORS = range(1, 11)
DLPACK_CPU = (1, 0)

library = ctypes.CDLL(os.environ.get("REEL_LIBRARY", "libreel.so.0"))
library.reel_last_error.restype = c_char_p


class Error(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(library.reel_last_error().decode(errors="replace"))
        self.status = status


def check(status: int) -> None:
    if status != 0:
        raise Error(status)


check(library.reel_check_version(c_uint32(ABI_VERSION)))


class DType(int):
    """A reel_dtype."""


bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64 = map(DType, range(1, 10))


class Handle:
    """Frees its object when Python collects it. ctypes passes it on as the pointer."""

    def __init__(self, free: Callable[[c_void_p], int], pointer: int | None = None) -> None:
        self._as_parameter_ = c_void_p(pointer)
        self.free = free

    def __del__(self) -> None:
        self.free(self._as_parameter_)

    def out(self) -> object:
        return byref(self._as_parameter_)


def python_function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


# DLPack's protocol hands a tensor over in a capsule, which whoever takes the tensor renames.
new_capsule = python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
is_named = python_function("PyCapsule_IsValid", c_int, py_object, c_char_p)
contents = python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename = python_function("PyCapsule_SetName", c_int, py_object, c_char_p)
VERSIONED, LEGACY = b"dltensor_versioned", b"dltensor"
TAKERS = [
    (VERSIONED, b"used_dltensor_versioned", library.reel_from_dlpack),
    (LEGACY, b"used_dltensor", library.reel_from_dlpack_legacy),
]


def take(capsule: object) -> "Tensor | None":
    for name, used_name, convert in TAKERS:
        if is_named(capsule, name):
            tensor = Tensor()
            check(convert(c_void_p(contents(capsule, name)), tensor.out()))
            rename(capsule, used_name)
            return tensor
    return None


# A capsule's destructor should free a tensor that nobody took. One written in Python would swallow the exception that
# says why, so each offer instead clears away the earlier ones that have been dropped.
offers: list[object] = []
offers_lock = threading.Lock()


def offer(managed: c_void_p, name: bytes) -> object:
    capsule = new_capsule(managed, name, None)
    with offers_lock:
        for i in reversed(range(len(offers))):
            if sys.getrefcount(offers[i]) == 2:  # the list's reference, and the argument
                take(offers.pop(i))
        offers.append(capsule)
    return capsule


class Tensor(Handle):
    """A tensor on the CPU. `numpy.from_dlpack(tensor)` and `torch.from_dlpack(tensor)` share its memory."""

    def __init__(self, pointer: int | None = None) -> None:
        super().__init__(library.reel_tensor_free, pointer)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if stream is not None or dl_device not in (None, DLPACK_CPU):
            raise BufferError("reel shares only CPU memory")
        is_versioned = max_version is not None and max_version[0] >= 1
        convert = library.reel_to_dlpack if is_versioned else library.reel_to_dlpack_legacy
        managed = c_void_p()
        if status := convert(call("clone", self) if copy else self, byref(managed)):
            raise BufferError(Error(status))
        return offer(managed, VERSIONED if is_versioned else LEGACY)

    def item(self) -> float:
        value = c_double()
        check(library.reel_tensor_read(self, float64, byref(value), c_size_t(1)))
        return value.value

    def backward(self) -> None:
        check(library.reel_backward(self, None, c_size_t(0)))

    def grad(self) -> "Tensor | None":
        gradient = Tensor()
        check(library.reel_tensor_grad(self, gradient.out()))
        return gradient if gradient._as_parameter_ else None

    def requires_grad_(self) -> Self:
        call("requires_grad_", self)
        return self


def from_dlpack(array: Any) -> Tensor:
    """A tensor over the memory of a NumPy array, or of anything else that has `__dlpack__`."""
    try:
        capsule = array.__dlpack__(max_version=(1, 1))
    except TypeError:  # it is from before DLPack 1.0
        capsule = array.__dlpack__()
    tensor = take(capsule)
    if tensor is None:
        raise BufferError("__dlpack__ gave no unused DLPack capsule")
    return tensor


class Arg(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("kind", c_int64), ("integer", c_int64), ("real", c_double), ("pointer", c_void_p))


def handles(tensors: Sequence[Tensor]) -> ctypes.Array[c_void_p]:
    return (c_void_p * len(tensors))(*(tensor._as_parameter_ for tensor in tensors))


def to_arg(name: str | None, value: Any) -> Arg:
    # ctypes keeps what `cast` points to alive for as long as the Arg.
    def listed(kind: int, array: ctypes.Array[Any]) -> Arg:
        return Arg(key, kind, len(array), pointer=ctypes.cast(array, c_void_p))

    key = name.encode() if name else None
    match value:
        case None:
            return Arg(key, NONE)
        case int():
            return Arg(key, BOOL if isinstance(value, bool) else DTYPE if isinstance(value, DType) else INT, value)
        case float():
            return Arg(key, REAL, real=value)
        case str():
            return listed(STRING, ctypes.create_string_buffer(value.encode()))
        case Tensor():
            return Arg(key, TENSOR, pointer=value._as_parameter_)
        case [*items] if all(isinstance(item, int) for item in items):
            return listed(INTS, (c_int64 * len(items))(*items))
        case [*items] if all(isinstance(item, Tensor) for item in items):
            return listed(TENSORS, handles(items))
        case [*items]:
            return listed(REALS, (c_double * len(items))(*items))
    raise TypeError(f"reel takes no {type(value).__name__}; share an array through from_dlpack")


def to_args(positional: Sequence[object], named: dict[str, object]) -> tuple[ctypes.Array[Arg], c_size_t]:
    args = [*(to_arg(None, value) for value in positional), *(to_arg(*item) for item in named.items())]
    return (Arg * len(args))(*args), c_size_t(len(args))


def call(op: str, /, *positional: object, **named: object) -> Tensor:
    """Runs an op that has one result: `call("sum", x, axes=1)`."""
    result = Tensor()
    check(library.reel_call(op.encode(), *to_args(positional, named), result.out()))
    return result


class Optimizer(Handle):
    def __init__(self, name: str, parameters: Sequence[Tensor], **options: object) -> None:
        super().__init__(library.reel_optimizer_free)
        count = c_size_t(len(parameters))
        check(library.reel_optimizer_new(name.encode(), handles(parameters), count, *to_args((), options), self.out()))

    def zero_grad(self) -> None:
        check(library.reel_optimizer_zero_grad(self))

    def step(self) -> None:
        check(library.reel_optimizer_step(self))
