"""Runs every check of a bundle, and prints the failures and a table of times."""

import argparse
import json
import multiprocessing
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from .bundle import CONTENTS, INDEX, Check, is_wanted, read_index
from .device import Device, DeviceError, perform
from .peer import time_jax

Results = dict[str, dict[str, Any]]
SECONDS_FOR_CHECK = 120
MIB = 1 << 20


class Record:
    """What is known so far. The file always holds it, in case the run is killed."""

    def __init__(self, path: Path | None, seconds: float) -> None:
        self.path, self._deadline, self._lock = path, time.monotonic() + seconds, threading.Lock()
        self.ours: Results = {}
        self.theirs: Results = {}

    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def add(self, results: Results, name: str, result: dict[str, Any]) -> None:
        if result.get("problem"):
            print(f"FAIL  {name}: {result['problem']}", flush=True)
        with self._lock:
            results[name] = result
            if self.path:
                partial_file = self.path.with_name(self.path.name + ".partial")
                partial_file.write_text(json.dumps({"snug": self.ours, "xla": self.theirs}))
                partial_file.replace(self.path)


def work(contents: Path, checks: list[Check], timed: bool, pipe: Connection) -> None:
    try:
        run: Callable[[Check], dict[str, Any]]
        if checks[0].uses_jax:
            from . import through_jax

            through_jax.use_compiler_in(contents)
            run = partial(through_jax.perform, contents)
        else:
            run = partial(perform, Device(), contents, timed=timed)
        for check in checks:
            pipe.send(run(check))
    except (DeviceError, ImportError) as error:
        pipe.send({"problem": str(error), "fatal": True})


def run_isolated(contents: Path, checks: list[Check], timed: bool, record: Record) -> None:
    """A fault spoils the GPU for its process, so a new one takes over."""
    context, rest = multiprocessing.get_context("spawn"), list(checks)
    while rest and record.seconds_left():
        reader, writer = context.Pipe(duplex=False)
        worker = context.Process(target=work, args=(contents, rest, timed, writer))
        worker.start()
        writer.close()
        result: dict[str, Any] = {}
        while rest and not result.get("fatal"):
            try:
                is_ready = reader.poll(min(SECONDS_FOR_CHECK, record.seconds_left()))
                if not is_ready and not record.seconds_left():
                    break
                result = reader.recv() if is_ready else {"problem": "timed out", "fatal": True}
            except EOFError:
                result = {"problem": "crashed", "fatal": True}
            record.add(record.ours, rest.pop(0).name, result)
        worker.kill()
        worker.join()


def print_table(workloads: list[Check], ours: Results, theirs: Results) -> None:
    def cells(result: dict[str, Any], *times: str) -> str:
        if "seconds" not in result or result.get("problem"):
            return f"{'-':>10}" * (len(times) + 1)
        return (
            "".join(f"{1000 * result[key]:10.3f}" if result[key] else f"{'-':>10}" for key in times)
            + f"{result['temp_bytes'] / MIB:10.1f}"
        )

    print(f"{'':28}{'snug':>30}{'snug at its goal':>30}{'XLA':>30}")
    print(
        f"{'':28}"
        + "".join(f"{title:>10}" for title in ["ms", "plain ms", "temp MiB"] * 2 + ["f32 ms", "tf32 ms", "temp MiB"])
    )
    ratios = []
    for check in workloads:
        own, at_goal, peer = ours.get(check.name, {}), ours.get(f"{check.name}@goal", {}), theirs.get(check.name, {})
        row = "".join(cells(result, "seconds", "launches_seconds") for result in (own, at_goal)) + cells(
            peer, "seconds", "default_seconds"
        )
        print(f"{check.name:28}{row}")
        if peer and own and not own["problem"]:
            ratios.append(peer["seconds"] / own["seconds"])
    if ratios:
        print(f"XLA in f32 takes {geometric_mean(ratios):.2f} times as long (geometric mean of {len(ratios)})")


def run_all(contents: Path, checks: list[Check], options: argparse.Namespace, record: Record) -> None:
    run_isolated(contents, [check for check in checks if check.uses_jax], False, record)
    timed = [check for check in checks if check.module]
    # The driver keeps what it assembles, so the timed checks, which run alone, will load at once.
    plain = timed + [check for check in checks if not check.module and not check.uses_jax]
    with ThreadPoolExecutor(options.jobs) as pool:
        shares = [plain[job :: options.jobs] for job in range(options.jobs)]
        list(pool.map(lambda share: run_isolated(contents, share, False, record), shares))
    run_isolated(
        contents, [check for check in timed if record.ours.get(check.name, {}).get("problem") == ""], True, record
    )

    print(f"snug has run {len(record.ours)} checks", flush=True)
    workloads = [check for check in timed if "@" not in check.name]
    if workloads and not options.no_jax and record.seconds_left():
        try:
            seconds = min(options.jax_seconds, record.seconds_left() / 2)
            for name, result in time_jax(contents, workloads, options.jobs, seconds):
                record.add(record.theirs, name, result)
                if not record.seconds_left():
                    break
        except (ImportError, RuntimeError) as error:
            print(f"JAX is not timed: {error}")
    if workloads:
        print_table(workloads, record.ours, record.theirs)


def main(options: argparse.Namespace) -> int:
    bundle: Path = options.bundle
    if not (bundle / INDEX).exists():
        sys.exit(f"{bundle} is not a bundle: make one with `gpu-check pack`")
    try:
        print(Device().name, flush=True)
    except DeviceError as error:
        sys.exit(str(error))
    checks = [check for check in read_index(bundle) if is_wanted(check.name, options.only)]
    checks = [check for check in checks if not (check.uses_jax and options.no_jax)]
    record = Record(options.json, options.seconds)
    with tempfile.TemporaryDirectory() as contents:
        shutil.unpack_archive(bundle / CONTENTS, contents)
        run_all(Path(contents), checks, options, record)
    failed, left = sum(bool(result["problem"]) for result in record.ours.values()), len(checks) - len(record.ours)
    print(f"{len(record.ours) - failed} passed, {failed} failed" + f", {left} not run in time" * bool(left))
    return 0 if record.ours and not failed and not left else 1
