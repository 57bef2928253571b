"""NumPy standing in for CuPy, and refusing what CuPy refuses.

Device and host arrays do not mix, nothing turns into a host array by itself, and only the functions and keywords that
are listed here exist. The lists were checked against CuPy 14's source; check there before adding to them.
"""

import sys
from collections import Counter
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_REDUCING = "axis keepdims"
_METHODS = {
    **dict.fromkeys(("all", "any", "max", "min", "mean", "sum"), _REDUCING),
    **{"astype": "copy", "clip": "", "copy": "", "repeat": "axis", "reshape": "", "swapaxes": ""},
}
_FUNCTIONS = {
    **dict.fromkeys(("argsort", "concatenate", "stack"), "axis"),
    **dict.fromkeys(("arange", "empty", "eye", "full", "ones", "zeros", "broadcast_to", "einsum", "flatnonzero"), ""),
    **dict.fromkeys(("hstack", "take_along_axis", "where", "exp", "log", "maximum", "sqrt"), ""),
}

tally = Counter()  # of calls, and of the bytes "sent" and "fetched"


def _unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value.held if isinstance(value, ndarray) else value


def _wrapped(value):
    """Even a sum stays on the device."""
    return tuple(map(_wrapped, value)) if isinstance(value, tuple) else ndarray(np.asarray(value))


def _index(key):
    """Indices alone may come from the host."""
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    tally["sent"] += key.nbytes if isinstance(key, np.ndarray) else 0
    return key.held if isinstance(key, ndarray) else key


def _strict(function, keywords=""):
    def call(*args, **kwargs):
        if unknown := set(kwargs) - set(keywords.split()):
            raise TypeError(f"{function.__name__} takes no {unknown}")
        tally["calls"] += 1
        return _wrapped(function(*_unwrapped(args), **{name: _unwrapped(value) for name, value in kwargs.items()}))

    return call


class ndarray(NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, held):
        self.held = held

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return _strict(ufunc, "out")(*inputs, **kwargs) if method == "__call__" else NotImplemented

    def __array_function__(self, function, types, args, kwargs):
        return _strict(function, _FUNCTIONS[function.__name__])(*args, **kwargs)

    def __getattr__(self, name):
        if name in ("dtype", "itemsize", "ndim", "shape", "size"):
            return getattr(self.held, name)
        if name not in _METHODS:
            raise AttributeError(name)
        return _strict(getattr(self.held, name), _METHODS[name])

    def __getitem__(self, key):
        return _wrapped(self.held[_index(key)])

    def __setitem__(self, key, value):
        self.held[_index(key)] = _unwrapped(value)

    def __len__(self):
        return len(self.held)

    def __bool__(self):
        return bool(self.get())

    @property
    def T(self):
        return ndarray(self.held.T)

    def take(self, indices, axis=None):
        tally["calls"] += 1
        return _wrapped(self.held.take(_index(indices), axis))

    def get(self):
        tally.update(calls=1, fetched=self.held.nbytes)
        return self.held.copy()

    def set(self, array):
        assert isinstance(array, np.ndarray) and self.held.flags.c_contiguous
        assert (array.dtype, array.shape) == (self.dtype, self.shape)
        tally.update(calls=1, sent=array.nbytes)
        self.held[...] = array


def asarray(array, dtype=None):
    if isinstance(array, ndarray):
        return ndarray(np.asarray(array.held, dtype))
    sent = np.array(array, dtype)
    tally.update(calls=1, sent=sent.nbytes)
    return ndarray(sent)


def kernel_arguments(args):
    """Numba would copy a host array there and back at each launch."""
    tally["calls"] += 1
    return [_unwrapped(each) if isinstance(each, ndarray | np.ndarray) else each for each in args]


def install():
    functions = {name: _strict(getattr(np, name), keywords) for name, keywords in _FUNCTIONS.items()}
    linalg = SimpleNamespace(inv=_strict(np.linalg.inv), slogdet=_strict(np.linalg.slogdet))
    functions |= {"asarray": asarray, "ascontiguousarray": _strict(np.ascontiguousarray), "linalg": linalg}
    cupy = SimpleNamespace(**functions, __spec__=ModuleSpec("cupy", None))
    sys.modules.update(cupy=cupy, cupyx=SimpleNamespace(empty_pinned=np.empty))
