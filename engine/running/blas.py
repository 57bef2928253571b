"""Limiting BLAS's own threads, which fight with ours and are slow on small matrices."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def blas_threads(most: int | None) -> AbstractContextManager[object]:
    """A context in which BLAS uses at most so many threads; None leaves it as it is."""
    limiter: AbstractContextManager[object] = _libraries(len(sys.modules)).limit(limits=most)
    return limiter


@lru_cache(maxsize=1)
def _libraries(_modules_loaded: int) -> ThreadpoolController:
    """The search takes 5 ms, so it is repeated only when an import may have brought another."""
    return ThreadpoolController().select(user_api="blas")
