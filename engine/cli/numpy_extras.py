"""Importing this keeps NumPy's Fortran and testing tools unloaded until they are used.

SciPy looks up every name of NumPy as it loads, which would load those two: a twentieth of a short command's time.
"""

import importlib
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np


def _from_the_real_one(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)  # which also puts it in its stand-in's place


for _name in {"f2py", "testing"} - vars(np).keys():
    _stand_in = vars(np)[_name] = ModuleType(f"numpy.{_name}")
    vars(_stand_in)["__getattr__"] = partial(_from_the_real_one, _stand_in.__name__)
