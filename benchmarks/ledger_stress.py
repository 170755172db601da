"""Writers that are killed or that compete, shared by the tests and the benchmark."""

import itertools
import multiprocessing
import os
import time
from collections import Counter

import numpy as np

from cfguard import Ledger
from ledger_cases import lender, people

FORK = multiprocessing.get_context("fork")


def issue_batches(model, names, size, acknowledge):
    X = people(np.arange(size) % 50)
    for name in names:
        advice = model.issue(X, subject_ids=[f"{name}/{row}" for row in range(size)])
        acknowledge((name, advice.commitment_ids.tolist()))


def check(location, acknowledged, size):
    """Assert that no commitment is lost or doubled and no batch partial. Return the batches."""
    ledger = Ledger(location)
    ledger.verify()
    stored = ledger.commitments()
    assert stored["subject_id"].is_unique
    ids = dict(zip(stored["subject_id"], stored["commitment_id"], strict=True))
    for name, given in acknowledged:
        assert [ids.get(f"{name}/{row}") for row in range(size)] == given
    batches = Counter(subject.partition("/")[0] for subject in ids)
    assert set(batches.values()) <= {size}
    return len(batches)


def kill_writers(location, kills, size, *, while_writing=False):
    """Kill one writer after another at a random moment, and check the ledger at the end.

    With `while_writing`, the moment lies within the life of SQLite's journal.
    """
    model, rng = lender(Ledger.create(location)), np.random.default_rng(0)
    acknowledged, journals, journal = [], 0, f"{location}-journal"
    issue_batches(model, ["warm"], size, acknowledged.append)
    for round_ in range(kills):
        receiver, sender = FORK.Pipe(duplex=False)
        names = (f"{round_}.{batch}" for batch in itertools.count())
        writer = FORK.Process(target=issue_batches, args=(model, names, size, sender.send))
        writer.start()
        sender.close()
        try:
            acknowledged.append(receiver.recv())
            if while_writing:
                wait_for(journal, True)
                span = wait_for(journal, False)
                wait_for(journal, True)
            else:
                started = time.perf_counter()
                acknowledged.append(receiver.recv())
                span = time.perf_counter() - started
            time.sleep(rng.uniform(0, span))
        finally:
            writer.kill()
            writer.join()
        assert writer.exitcode == -9
        acknowledged += drain(receiver)
        journals += os.path.exists(journal)
        Ledger(location)  # a reader is the first to meet what the writer left behind
    batches = check(location, acknowledged, size)
    return {"acknowledged": len(acknowledged), "stored": batches, "left a journal": journals}


def wait_for(path, exists):
    started = time.perf_counter()
    while os.path.exists(path) != exists:
        assert time.perf_counter() - started < 60
        time.sleep(0.0002)
    return time.perf_counter() - started


def compete(location, writers, batches, size):
    """Let writers create one ledger at once, then issue their own batches and a shared one."""
    barrier, results = FORK.Barrier(writers), FORK.SimpleQueue()

    def work(number):
        barrier.wait()
        done = []
        try:
            model = lender(Ledger.create(location, exist_ok=True))
            names = ["shared", *(f"{number}.{batch}" for batch in range(batches))]
            issue_batches(model, names, size, done.append)
        finally:
            results.put(done)

    processes = [FORK.Process(target=work, args=(number,)) for number in range(writers)]
    for process in processes:
        process.start()
    acknowledged = [batch for _ in processes for batch in results.get()]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * writers
    stored = check(location, acknowledged, size)
    assert stored == writers * batches + 1
    return {"acknowledged": len(acknowledged), "stored": stored}


def drain(receiver):
    messages = []
    while True:
        try:
            messages.append(receiver.recv())
        except (EOFError, OSError):
            return messages
