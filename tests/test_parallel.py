import threading

import pytest

from engine.running.parallel import fan_out, over_cores


@pytest.mark.parametrize("count", [0, 1, 7, 1000])
def test_runs_cover_the_range_once_and_in_order(count):
    runs = over_cores(lambda start, stop: list(range(start, stop)), count)
    assert [index for run in runs for index in run] == list(range(count))


def test_nested_calls_do_not_wait_on_each_other():
    def inner_total(start, stop):
        return sum(over_cores(lambda first, last: last - first, 50))

    assert over_cores(inner_total, 20, chunk=1) == [50] * 20


def test_failure_in_any_run_is_raised():
    with pytest.raises(ZeroDivisionError):
        over_cores(lambda start, stop: 1 / (start - 13), 20, chunk=1)


def test_fan_out_takes_items_only_as_needed():
    items = iter(range(1000))
    results = fan_out(lambda item: item * 2, items)
    assert [next(results) for _ in range(3)] == [0, 2, 4]
    assert next(items) < 10


def test_ctrl_c_does_not_wait_for_the_other_task():
    started, released, ended = threading.Event(), threading.Event(), threading.Event()

    def task(item):
        if item == 0:
            started.wait()
            raise KeyboardInterrupt
        started.set()
        released.wait(60)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        list(fan_out(task, range(2)))
    assert not ended.is_set()
    released.set()
