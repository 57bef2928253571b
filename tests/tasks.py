"""Small tasks that jobs, batches and Dask workers can import by name."""

import os
import time

from engine.errors import InputError
from engine.paths import APP_FOLDER
from engine.storing.files import writing


def count_to(last, *, progress):
    for step in range(1, last + 1):
        print("libraries print things too")
        progress(step / last, f"step {step}", steps=list(range(step)))
    return {"total": last, "process": os.getpid()}


def load_scipy(*, progress):
    import scipy.linalg

    return os.read(0, 1), scipy.linalg.det([[2, 0], [0, 3]])


def refuse(*, progress):
    raise InputError("notes.txt: the file is empty.")


def crash(*, progress):
    os._exit(9)


def write_forever(path, *, progress):
    with writing(path) as file:
        file.write(b"half of the new content")
        file.flush()
        progress(0.5, "writing", process=os.getpid())
        time.sleep(600)


def repeat_text(source, output, *, times):
    text = source.read_bytes()
    if text == b"bad":
        raise InputError("this is not a table.")
    with writing(output) as file:
        file.write(text * times)
    return {"bytes": len(text) * times}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def process_id():
    return os.getpid()


def hiding(folder, *modules):
    """An environment in which `modules` cannot be imported, as where they have no wheels."""
    folder.mkdir()
    for module in modules:
        (folder / f"{module}.py").write_text(f"raise ModuleNotFoundError('hidden', name={module!r})")
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), str(APP_FOLDER)])}
