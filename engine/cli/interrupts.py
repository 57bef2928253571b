"""Ctrl-C ends a command at once.

Python acts on a signal only in the main thread and between two statements, so not during a kernel, and it waits for
other threads before it exits. A thread of our own hears the signal straight away instead.
"""

import os
import signal
import socket
import sys
import threading

from engine.storing.files import discard_unfinished

INTERRUPTED = 130  # what shells report for SIGINT
_FLUSH_WAIT_S = 0.2  # a pipe that nobody reads would hold the exit for ever


def exit_on_interrupt() -> None:
    """From now on, Ctrl-C deletes the files that are still being written and ends this process."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return  # as in a background job, which ignores it
    heard, told = socket.socketpair()  # Windows takes only a socket
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach())
    signal.signal(signal.SIGINT, lambda number, frame: None)
    threading.Thread(target=_exit_when_heard, args=(heard,), name="interrupt", daemon=True).start()


def _exit_when_heard(heard: socket.socket) -> None:
    while heard.recv(1)[0] != signal.SIGINT:
        pass
    try:
        if os.isatty(2):
            os.write(2, b"\n")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # threads whose files are taken away would only complain
        discard_unfinished()
        (flushing := threading.Thread(target=sys.stdout.flush)).start()
        flushing.join(_FLUSH_WAIT_S)
    finally:
        os._exit(INTERRUPTED)
