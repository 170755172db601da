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


def kill_writers(location, kills, size, seed=0):
    """Kill one writer after another at a random moment, and check the ledger at the end."""
    model, rng = lender(Ledger.create(location)), np.random.default_rng(seed)
    acknowledged, mid_write = [], 0
    issue_batches(model, ["warm"], size, acknowledged.append)
    started = time.perf_counter()
    issue_batches(model, ["timed"], size, acknowledged.append)
    one_call = time.perf_counter() - started
    for round_ in range(kills):
        receiver, sender = FORK.Pipe(duplex=False)
        names = (f"{round_}.{batch}" for batch in itertools.count())
        writer = FORK.Process(target=issue_batches, args=(model, names, size, sender.send))
        writer.start()
        sender.close()
        acknowledged.append(receiver.recv())
        time.sleep(rng.uniform(0, 2 * one_call))
        writer.kill()
        writer.join()
        assert writer.exitcode == -9
        acknowledged += drain(receiver)
        mid_write += os.path.exists(f"{location}-journal")
        Ledger(location)  # a reader is the first to meet what the writer left behind
    batches = check(location, acknowledged, size)
    return {"acknowledged": len(acknowledged), "stored": batches, "left a journal": mid_write}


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
