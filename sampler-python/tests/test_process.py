"""Threads, forks and the package's own files."""

import json
import os
import re
import runpy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from results import columns

import token_sampler
from token_sampler import BatchSampler, sample


def test_other_threads_run_during_a_call(logits):
    many, go, has_run = numpy.broadcast_to(logits[3], (256, 49152)), threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and has_run.set())
    interval = sys.getswitchinterval()
    # The interpreter now never takes the GIL from this thread, so only a call can give it up.
    sys.setswitchinterval(1e4)
    try:
        sample(many)
        other.start()
        go.set()
        assert any(sample(many, top_p=0.9) and has_run.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_threads_may_call_at_once_and_share_a_sampler(logits):
    sampler = BatchSampler(49152, slots=8)

    def work(seed):
        slot = sampler.insert(top_p=0.9, seed=seed)
        for step in range(20):
            assert columns(sampler.sample(logits[3], [slot])) == columns(
                sample(logits[3], top_p=0.9, seed=seed, step=step)
            )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_forked_workers_have_threads_and_seeds_of_their_own():
    script = """
import multiprocessing, numpy, token_sampler
logits = numpy.zeros((8, 2**16), numpy.float32)
def work():
    print(token_sampler.sample(logits, temperature=1.0).seeds.tolist(), flush=True)
work()
for _ in range(2):
    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    worker.join(60)
"""
    output = subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "RAYON_NUM_THREADS": "2"})
    assert len({seed for line in output.splitlines() for seed in json.loads(line)}) == 24


def test_the_types_name_every_parameter_of_the_library():
    script = runpy.run_path(Path(__file__).parents[1] / "scripts/write_params.py")
    assert script["TARGET"].read_text() == script["source"](), "run sampler-python/scripts/write_params.py"
    assert tuple(token_sampler.Params.__annotations__) == token_sampler.PARAMETERS


def test_the_examples_of_the_manual_run():
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert len(examples) >= 4
    exec("\n".join(examples), {})  # noqa: S102


def test_it_imports_no_framework():
    script = "import sys, token_sampler; print({'numpy', 'torch', 'transformers'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
