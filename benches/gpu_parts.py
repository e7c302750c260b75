"""Runs the parts of the GPU kit one after another, under one deadline, and sums them up.

Time on a GPU is rare, so no part may keep the others from running: each has a time limit, and
does its work on the GPU in processes of its own, which can be killed.
"""

import os
import signal
import subprocess
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from importlib.util import find_spec


class Outcome(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    SKIPPED = "skipped"


class Failure(Exception):
    """A part has failed, and the message says why."""


class OutOfTime(BaseException):
    """Like `KeyboardInterrupt`, it is no `Exception`, so that no library swallows it."""


@dataclass(frozen=True)
class Part:
    name: str
    work: Callable[[], object]
    # The part fails if it takes longer than this.
    limit_s: float
    # The part is not started with less time than this left.
    expected_s: float = 1
    # The Python modules without which it is skipped.
    modules: Sequence[str] = ()
    # The kit does not pass if this part is skipped.
    is_required: bool = False


def run(command: Sequence[object], capture: bool = False) -> str:
    """Returns the standard output if `capture` is set. Otherwise the program prints by itself."""
    words = [str(word) for word in command]
    pipe = subprocess.PIPE if capture else None
    process = subprocess.Popen(
        words,
        stdin=subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    try:
        output, errors = process.communicate()
    except BaseException:
        # A process that is stuck in the driver does not die, so the wait has a limit too.
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(timeout=2)
        raise
    if process.returncode == 0:
        return output or ""
    print(errors or "", end="")
    if process.returncode < 0:
        raise Failure(f"it crashed ({signal.strsignal(-process.returncode)})")
    raise Failure(f"exit status {process.returncode}")


def raise_out_of_time(*_signal: object) -> None:
    raise OutOfTime


class Schedule:
    def __init__(self, seconds: float) -> None:
        self.started = time.monotonic()
        self.deadline = self.started + seconds
        self.was_interrupted = False
        self.results: list[tuple[Part, Outcome, str]] = []
        signal.signal(signal.SIGALRM, raise_out_of_time)
        for stop in [signal.SIGTERM, signal.SIGHUP]:
            signal.signal(stop, signal.default_int_handler)

    def attempt(self, part: Part) -> None:
        left_s = self.deadline - time.monotonic()
        missing = [name for name in part.modules if find_spec(name) is None]
        if self.was_interrupted:
            outcome, reason = Outcome.SKIPPED, "the kit was interrupted"
        elif missing:
            outcome, reason = Outcome.SKIPPED, f"this Python lacks {' and '.join(missing)}"
        elif left_s < part.expected_s:
            outcome, reason = Outcome.SKIPPED, "too little time was left"
        else:
            started = time.monotonic()
            print(f"\n[{started - self.started:3.0f} s] {part.name}")
            outcome, reason = self.work_on(part, left_s)
            ending = f": {reason}" if reason else ""
            print(f"  {outcome.value} after {time.monotonic() - started:.0f} s{ending}")
        self.results.append((part, outcome, reason))

    def work_on(self, part: Part, left_s: float) -> tuple[Outcome, str]:
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, min(part.limit_s, left_s))
                part.work()
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except OutOfTime:
            if left_s < part.limit_s:
                return Outcome.SKIPPED, "it was cut short at the deadline"
            return Outcome.FAILED, f"it was killed at its limit of {part.limit_s:.0f} s"
        except KeyboardInterrupt:
            self.was_interrupted = True
            return Outcome.SKIPPED, "the kit was interrupted"
        except Failure as failure:
            return Outcome.FAILED, str(failure)
        except Exception as error:
            traceback.print_exc()
            return Outcome.FAILED, repr(error)
        return Outcome.PASSED, ""

    def summarise(self) -> bool:
        """Prints what did not pass and the counts. Returns whether the kit has passed."""
        for outcome in [Outcome.SKIPPED, Outcome.FAILED]:
            names_by_reason: dict[str, list[str]] = {}
            for part, reason in self.with_outcome(outcome):
                names_by_reason.setdefault(reason, []).append(part.name)
            for reason, names in names_by_reason.items():
                print(f"{outcome.value}: {reason}", *names, sep="\n  ")
        is_incomplete = any(part.is_required for part, _ in self.with_outcome(Outcome.SKIPPED))
        if is_incomplete:
            print("The kit does not pass, because a required part was skipped.")
        counts = [f"{len(self.with_outcome(one))} {one.value.lower()}" for one in Outcome]
        print(f"{', '.join(counts)}, in {time.monotonic() - self.started:.0f} s")
        return not (self.with_outcome(Outcome.FAILED) or is_incomplete or self.was_interrupted)

    def with_outcome(self, wanted: Outcome) -> list[tuple[Part, str]]:
        return [(part, reason) for part, outcome, reason in self.results if outcome is wanted]
