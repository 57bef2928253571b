"""Threads take turns, except within kernels and on large arrays."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.running.turns import in_turn, out_of_turn


def test_another_thread_gets_the_turn_only_during_a_kernel():
    entered = threading.Event()

    def enter(rows=0):
        with in_turn(rows):
            entered.set()

    with ThreadPoolExecutor(1) as pool, in_turn():
        pool.submit(enter, 10**6).result(10)
        entered.clear()
        pool.submit(enter)
        with out_of_turn(1):
            assert not entered.wait(0.05)
        with out_of_turn():
            assert entered.wait(10)


def test_a_failure_gives_the_turn_back():
    def enter():
        with in_turn():
            return True

    with pytest.raises(ZeroDivisionError), in_turn(), in_turn(), out_of_turn():
        raise ZeroDivisionError
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(enter).result(10)
