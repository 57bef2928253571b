"""The process behind a job: takes one call from its parent and sends back progress, then the result."""

import os
import pickle
import sys
import threading
import traceback
from typing import Any

from engine.errors import EXPECTED_FAILURES, describe


def main() -> None:
    to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever libraries print must not end up among the messages
    lock = threading.Lock()

    def send(kind: str, content: Any) -> None:
        message = pickle.dumps((kind, content), protocol=pickle.HIGHEST_PROTOCOL)
        with lock:
            to_parent.write(message)
            to_parent.flush()

    def progress(fraction: float, message: str = "", **live: Any) -> None:
        send("progress", (fraction, message, live))

    try:
        call = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        send("done", call(progress=progress))
    except EXPECTED_FAILURES as error:
        send("failed", describe(error))
    except Exception as error:
        traceback.print_exc()
        send("failed", f"The job failed with {type(error).__name__}; the server's terminal has the details.")
    os._exit(0)


def _exit_with_parent() -> None:
    os.read(0, 1)  # returns only once the parent has closed the pipe or died
    os._exit(1)


if __name__ == "__main__":
    main()
