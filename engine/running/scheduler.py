"""A Dask cluster as the Executor behind `engine.running.parallel.fan_out`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from engine.errors import InputError

_CONNECT_TIMEOUT_S = 10


@contextmanager
def connect(address: str | None) -> Iterator[Executor | None]:
    """Yield an executor on the Dask scheduler at `address`, or None, which means this machine.

    The workers need the same Nanoloupe, and must see the input and output files under the same paths.
    """
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A scheduler needs Dask: install Nanoloupe with its `cluster` extra.") from error
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}.") from error
    with client:
        executor = client.get_executor(pure=False)
        executor.tasks_in_flight = 2 * max(2, sum(client.nthreads().values()))
        yield executor
