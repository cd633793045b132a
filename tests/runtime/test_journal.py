import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import lmdb
import pytest

from plait.runtime import streams
from plait.runtime.journal import FORMAT, Journal, JournalError
from plait_protocol.events import SubtaskTold, decode_event

WRITER = """
import sys
from pathlib import Path
from plait.runtime.journal import Journal
from plait_protocol.events import SubtaskTold
journal = Journal.open(Path(sys.argv[1]))
for n in range(40):
    journal.append([SubtaskTold(str(n), plan_id=sys.argv[2])])
"""


@pytest.fixture
def journal(tmp_path):
    yield (journal := Journal.open(tmp_path / "journal"))
    journal.close()


def told(text, plan="p", subtask=None):
    return SubtaskTold(text, plan_id=plan, subtask_id=subtask)


def test_threads_and_processes_share_one_order_with_no_gap(journal):
    others = [subprocess.Popen([sys.executable, "-c", WRITER, journal.folder, plan]) for plan in "xy"]
    order = []
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: journal.append([told(str(n)), told(str(n))], order.extend), range(60)))
    assert [other.wait() for other in others] == [0, 0]
    assert [decode_event(raw).seq for raw in journal.page(None, 0)] == list(range(1, 201))
    assert order == journal.read(streams.of_plan("p"))
    assert [event.text for event in journal.read(streams.of_plan("x"))] == [str(n) for n in range(40)]


def test_a_stream_reads_forwards_from_a_seq_and_backwards(journal):
    long_id = "长" * 400
    journal.append([told("1", subtask=long_id), told("2"), told("3", subtask=long_id), told("4", "q", long_id)])
    stream = streams.of_subtask("p", long_id)
    assert [event.text for event in journal.read(stream, after=1)] == ["3"]
    assert [event.text for event in journal.newest(stream)] == ["3", "1"]
    assert list(journal.newest(streams.of_plan("none"))) == []


def test_an_event_that_cannot_be_stored_takes_no_seq(journal):
    with pytest.raises(UnicodeError):
        journal.append([told("fine"), told("\udc80")])
    assert journal.append([told("next")])[0].seq == 1


def test_a_newer_format_is_refused_by_name_and_left_alone(tmp_path):
    with lmdb.open(str(tmp_path), lib_version=0) as env, env.begin(write=True) as txn:
        txn.put(b"format", b"%d" % (FORMAT + 1))
    before = (tmp_path / "data.mdb").read_bytes()
    with pytest.raises(JournalError, match=f"format {FORMAT + 1}.*Upgrade"):
        Journal.open(tmp_path)
    assert (tmp_path / "data.mdb").read_bytes() == before


def test_an_older_format_is_raised_by_the_first_write_and_not_by_reading(tmp_path):
    def format_after(use):
        use(journal := Journal.open(tmp_path))
        journal.close()
        with lmdb.open(str(tmp_path), lib_version=0) as env, env.begin() as txn:
            return int(txn.get(b"format"))

    with lmdb.open(str(tmp_path), lib_version=0) as env, env.begin(write=True) as txn:
        txn.put(b"format", b"1")
    assert format_after(Journal.last_seq) == 1
    assert format_after(lambda journal: journal.append([told("new")])) == FORMAT


def test_a_writer_whose_group_was_cut_short_is_told_so(journal):
    class Arrivals(list):
        def append(self, waiting):
            super().append(waiting)
            arrived.release()

    def fail(events):
        raise KeyboardInterrupt

    arrived, journal._waiting = threading.Semaphore(0), Arrivals()
    with ThreadPoolExecutor() as pool:
        with journal._writer_lock:  # so that both wait for one commit
            writes = []
            for then in (fail, None):
                writes.append(pool.submit(journal.append, [told("a")], then))
                arrived.acquire()
        assert writes[1].exception() is not None
