"""Runs a saved model in onnxruntime, and maps its errors to the user's source lines."""

from __future__ import annotations

import atexit
import os
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from suture.exporter import progress
from suture.exporter.errors import Site

LOAD_SECONDS = 1800
"""Generous, because a model of several GB takes minutes to load."""
_MAX_MESSAGE_LENGTH = 300
_WORKER_ENVIRONMENT = {
    # The worker never uses NumPy's BLAS, whose threads spin for a while when they start.
    "OPENBLAS_NUM_THREADS": "1",
    # Loading copies each weight several times. With these, glibc reuses the memory of a freed copy
    # and does not map new pages. They are the values to which it would raise them by itself.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
}


class RuntimeFailure(Exception):
    """An error from onnxruntime, with the source line of the last node that it names."""

    def __init__(self, text: str, sites: Mapping[str, Site | None]) -> None:
        named = [word for word in re.findall(r"\w+", text) if sites.get(word)]
        self.node = named[-1] if named else ""
        self.site = sites.get(self.node)
        text = text.strip().rpartition("Status Message: ")[2].rpartition(" : ")[2]
        # What comes first is the path of the scratch file, or a C++ signature.
        text = re.sub(
            r"^(Load model from .*? failed:|/\S+:\d+ .*?\) (const )?(\[.*?\] )?)", "", text
        )
        super().__init__(text.partition("\n")[0][:_MAX_MESSAGE_LENGTH])


class _Worker:
    """The process of worker.py. It is kept between exports, and replaced when it dies."""

    def __init__(self) -> None:
        self._lock, self._owner = threading.Lock(), os.getpid()
        self._process: Any = None
        atexit.register(self.stop)

    def request(self, request: Any, seconds: float) -> list[Any] | str:
        """Return the outputs, or the text of an error."""
        with self._lock:
            messages = [request]
            if self._owner != os.getpid() or not self._process or self._process.poll() is not None:
                self._start()
                messages.insert(0, [os.path.abspath(folder) for folder in sys.path])
            process, timer = self._process, threading.Timer(seconds, self._process.kill)
            timer.start()
            try:
                process.stdin.write(b"".join(map(pickle.dumps, messages)))
                process.stdin.flush()
                reply: list[Any] | str = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                timer.join(0.1)  # If the timer killed the process, let its thread finish.
                self.stop()
                return "it crashed" if timer.is_alive() else f"it was stopped after {seconds:.0f} s"
            except BaseException:
                self.stop()  # Its next reply would answer this request.
                raise
            finally:
                timer.cancel()
            return reply

    def _start(self) -> None:
        script = str(Path(__file__).with_name("worker.py"))
        self._owner, pipe = os.getpid(), subprocess.PIPE
        command = [sys.executable, "-I", script]
        environment = {**os.environ, **_WORKER_ENVIRONMENT}
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
        )

    def stop(self) -> None:
        process, self._process = self._process, None
        if process and self._owner == os.getpid():
            process.kill()
            with suppress(OSError), process:  # Leaving the context closes the pipes and waits.
                pass


_worker = _Worker()
stop = _worker.stop


class Session:
    """A loaded model. Use as a context manager: on Windows, a loaded file cannot be moved."""

    def __init__(self, file: Path, sites: Mapping[str, Site | None], optimised: bool) -> None:
        self.file, self.sites = str(file.absolute()), sites
        self._options = optimised, torch.get_num_threads()
        self.after_run: Callable[[Mapping[str, Any], list[Any]], None] | None = None
        """A further check on the inputs and outputs of each run."""

    def __enter__(self) -> Session:
        self._request("load", None, LOAD_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        _worker.request(("drop", self.file, None), LOAD_SECONDS)

    def run(self, feed: Mapping[str, Any], seconds: float) -> list[Any]:
        self._request("load", None, LOAD_SECONDS)  # The worker may have been restarted.
        arrays = {name: to_numpy(value) for name, value in feed.items()}
        outputs = self._request("run", arrays, seconds)
        if self.after_run:
            self.after_run(arrays, outputs)
        return outputs

    def _request(self, action: str, feed: Any, seconds: float) -> list[Any]:
        seconds = min(seconds, progress.remaining_seconds())
        reply = _worker.request((action, self.file, (self._options, feed)), seconds)
        progress.check()
        if isinstance(reply, str):
            raise RuntimeFailure(reply, self.sites)
        return reply


def to_numpy(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return (value.float() if value.dtype == torch.bfloat16 else value).contiguous().numpy()
    return None if value is None else np.asarray(value, np.int64 if type(value) is int else None)
