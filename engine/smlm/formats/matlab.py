"""Variables of MATLAB files before version 7.3. SciPy's reader can crash on a damaged one, so it runs apart."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from engine import limits
from engine.errors import InputError, reading
from engine.running.jobs import Job
from engine.running.progress import Progress

_MOST_COMPRESSION = 1032  # of zlib
_SPARE_BYTES = 2**28


def load_variable(path: Path, name: str, **options: Any) -> Any:
    """The variable, or None if the file has none of that name. `options` go to `scipy.io.loadmat`."""
    job = Job()
    job.run(partial(_load, path.absolute(), name, options))
    if job.state == "done":
        return job.result
    told = job.error.startswith(path.name)
    raise InputError(
        job.error if told else f"{path.name}: cannot be read as a MATLAB file; it is damaged or too large."
    )


def _load(path: Path, name: str, options: dict[str, Any], *, progress: Progress) -> Any:
    from scipy.io import loadmat

    _allow_memory(min(_MOST_COMPRESSION * path.stat().st_size, limits.TABLE_BYTES.most) + _SPARE_BYTES)
    with reading(path, "a MATLAB file"):
        return loadmat(path, variable_names=[name], **options).get(name)


def _allow_memory(more_bytes: int) -> None:
    """SciPy allocates whatever size a file declares, before finding that the data are not there."""
    if sys.platform == "linux":
        import resource

        wanted = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize() + more_bytes
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or wanted < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (wanted, hard))
