"""The process behind a job: takes one call from its parent and sends back progress, then the result."""

import os
import pickle
import threading
import traceback
from typing import IO, Any

from engine.errors import EXPECTED_FAILURES, describe


def main() -> None:
    from_parent, to_parent = _take_over_the_pipes()
    lock = threading.Lock()

    def send(kind: str, content: Any) -> None:
        message = pickle.dumps((kind, content), protocol=pickle.HIGHEST_PROTOCOL)
        with lock:
            to_parent.write(message)
            to_parent.flush()

    def progress(fraction: float, message: str = "", **live: Any) -> None:
        send("progress", (fraction, message, live))

    try:
        call = pickle.load(from_parent)
        threading.Thread(target=_exit_with_parent, args=(from_parent,), daemon=True).start()
        send("done", call(progress=progress))
    except EXPECTED_FAILURES as error:
        send("failed", describe(error))
    except Exception as error:
        traceback.print_exc()
        send("failed", f"The job failed with {type(error).__name__}; the server's terminal has the details.")
    os._exit(0)


def _take_over_the_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move them away from standard input and output, which libraries touch."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # On Windows, OpenBLAS asks about standard input as it loads, and waits for any thread that is reading it.
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)  # whatever libraries print must not end up among the messages
    return pipes


def _exit_with_parent(from_parent: IO[bytes]) -> None:
    os.read(from_parent.fileno(), 1)  # returns only once the parent has closed the pipe or died
    os._exit(1)


if __name__ == "__main__":
    main()
