import os
import subprocess
import sys
from functools import partial

import psutil
import pytest

from engine.errors import InputError
from engine.running.jobs import JobQueue
from tests import tasks
from tests.tasks import wait_until


@pytest.fixture
def queue():
    jobs = JobQueue(running=1, waiting=1)
    yield jobs
    jobs.cancel_all()


def finished(job):
    wait_until(lambda: not job.active)
    return job


def test_job_runs_in_another_process_and_reports_progress(queue):
    job = finished(queue.submit("count", partial(tasks.count_to, 3)))
    assert (job.state, job.fraction, job.message, job.live) == ("done", 1.0, "step 3", {"steps": [0, 1, 2]})
    assert job.result["total"] == 3
    assert job.result["process"] != os.getpid()
    assert queue.get("count") is job


def test_standard_input_is_free_for_libraries(queue):
    """On Windows, SciPy never finishes loading while a thread waits on standard input."""
    job = finished(queue.submit("load", tasks.load_scipy))
    assert job.result == (b"", pytest.approx(6))


@pytest.mark.parametrize(("task", "message"), [(tasks.refuse, "the file is empty"), (tasks.crash, "unexpectedly")])
def test_failure_becomes_a_sentence(queue, task, message):
    job = finished(queue.submit("job", task))
    assert job.state == "failed"
    assert message in job.error


def test_cancelling_during_a_write_keeps_the_old_file_and_frees_the_queue(queue, tmp_path):
    saved = tmp_path / "model.bin"
    saved.write_bytes(b"old")
    writer = queue.submit("write", partial(tasks.write_forever, saved))
    waiting = queue.submit("count", partial(tasks.count_to, 1))
    wait_until(lambda: writer.message == "writing")
    assert (waiting.state, queue.ahead_of(waiting)) == ("waiting", 1)
    with pytest.raises(InputError, match="queue is full"):
        queue.submit("one too many", tasks.refuse)

    writer.cancel()
    assert finished(waiting).state == "done"
    assert writer.state == "cancelled"
    assert saved.read_bytes() == b"old"
    assert list(tmp_path.glob("*.bin")) == [saved]


def test_job_ends_when_its_server_is_killed(tmp_path):
    script = f"""
from functools import partial
from engine.running.jobs import JobQueue
from tests import tasks
job = JobQueue().submit("write", partial(tasks.write_forever, {str(tmp_path / "result")!r}))
tasks.wait_until(lambda: job.live)
print(job.live["process"], flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as server:
        worker = psutil.Process(int(server.stdout.readline()))
        server.kill()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(gone)
    assert not (tmp_path / "result").exists()
