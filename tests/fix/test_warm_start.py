"""A warm trial does what a cold one does, or else it is not warm."""

import dataclasses
import os
import sys
import textwrap
import time

import pytest
from support.environments import ENVIRONMENTS

from suture.engine.settings import Settings
from suture.probe.evidence.process import Started
from suture.probe.evidence.trials import Shortened
from suture.runner import target
from suture.runner.headroom import Usage, has_room_for_two
from suture.runner.trials import Trials
from suture.source.files import Sources

LIBRARY = """
import os, random, warnings
BACKEND = os.environ.get("BACKEND", "default")
os.environ["SET_BY_LIBRARY"] = "yes"
random.random()
print("loading with", BACKEND)
warnings.warn("this library is old")
warnings.filterwarnings("ignore", "hushed")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes `train.py` and installed libraries, and gives the script's trials."""

    def make(script, python=sys.executable, arguments=(), **libraries):
        files = {f"site-packages/{name}.py": text for name, text in libraries.items()}
        for name, text in {"project/train.py": script, **files}.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
        monkeypatch.chdir(tmp_path / "project")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"), prepend=os.pathsep)
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        return Trials(target.script("train.py", arguments, python), Settings(), timeout=240)

    return make


def run(trials, edited=None, **options):
    files = {} if edited is None else {str(trials.target.main): textwrap.dedent(edited).encode()}
    return trials.attempt(Sources(), files, **options)


def evidence(attempt):
    """Every record but the one that holds the process's id, and without estimates of time."""
    records = (record for process in attempt.diagnosis.processes for record in process.records)
    return [
        dataclasses.replace(record, whole_seconds=None) if isinstance(record, Shortened) else record
        for record in records
        if not isinstance(record, Started)
    ]


def check_same(cold, warm):
    assert (cold.ending.warm, warm.ending.warm) == (False, True)
    assert (warm.ending.status, warm.ending.output) == (cold.ending.status, cold.ending.output)
    assert evidence(warm) == evidence(cold)


@pytest.mark.parametrize(
    "env", ["python", pytest.param("tf2.1", marks=pytest.mark.legacy, id="python3.7")]
)
def test_the_script_cannot_tell_a_warm_start(project, env):
    script = """
        import atexit, os, random, signal, sys, threading, time, warnings
        def state():
            return "library" in sys.modules, os.environ.get("SET_BY_LIBRARY"), random.random()
        os.environ["BACKEND"] = "chosen"
        sys.path.insert(0, os.path.abspath("vendor"))
        print(state())
        import library
        print(state())
        os.environ["BACKEND"] = "changed"
        import second
        print(library.BACKEND, second.BACKEND, library.__spec__.origin, sys.path, sys.argv)
        print(__name__, __file__, repr(sys.stdin.read()), os.listdir("/proc/self/fd"))
        print(signal.getsignal(signal.SIGINT), signal.pthread_sigmask(signal.SIG_BLOCK, []))
        warnings.warn("hushed")
        atexit.register(print, "at exit")
        threading.Thread(target=lambda: (time.sleep(0.2), print("thread"))).start()
        library.missing
    """
    python = ENVIRONMENTS[env].python
    with project(script, python, ["--lr", "1"], library=LIBRARY, second=LIBRARY) as trials:
        cold = run(trials)
        assert "chosen changed" in cold.ending.output
        assert cold.ending.output.endswith("thread\nat exit\n")
        check_same(cold, run(trials))
        assert not run(trials, cold=True).ending.warm
        assert run(trials, "import sys; sys.exit(7)").ending.status == 7


def test_an_edit_to_the_environment_before_an_import_makes_the_trial_cold(project):
    script = """
        import os, first
        os.environ["BACKEND"] = "{}"
        import library
        print("has", library.BACKEND)
    """
    with project(script.format("old"), first="", library=LIBRARY) as trials:
        run(trials)
        changed, again = (run(trials, script.format("new")) for _ in range(2))
        assert trials.warm.doubts == ["library is imported in another state"]
    assert changed.ending.output.count("loading") == 1
    assert changed.ending.output.endswith("has new\n")
    check_same(changed, again)  # from a new server, which has imported only the first


@pytest.mark.parametrize(
    "between",
    [
        "first.configure()",
        "first.mode = 'set'",
        "def set_up():\n    first.mode = 'set'\nset_up()",
        "import settings",
    ],
)
def test_nothing_is_imported_ahead_of_a_line_that_may_configure_it(project, tmp_path, between):
    first = "mode = 'unset'\ndef configure():\n    global mode\n    mode = 'set'"
    script = f"import first\n{between}\nimport second\nprint(second.mode)"
    with project(script, first=first, second="from first import mode") as trials:
        (tmp_path / "project/settings.py").write_text("import first\nfirst.configure()")
        cold = run(trials)
        assert cold.ending.output == "set\n"
        check_same(cold, run(trials))


@pytest.mark.parametrize(
    ("library", "doubt"),
    [
        ("threading.Thread(target=time.sleep, args=[99], daemon=True).start()", "starts a thread"),
        ("device = open('/dev/zero')", "keeps /dev/zero open"),
        ("import mmap; shared = mmap.mmap(-1, 8)", "maps shared memory"),
        ("if os.path.exists('made'): import extra", "loads other modules"),
    ],
)
def test_an_import_that_a_fork_would_not_repeat_is_left_to_the_script(project, library, doubt):
    script = "import first\nopen('made', 'w').close()\nimport library"
    library = f"import os, threading, time\n{library}\nprint('loaded')"
    with project(script, first="", extra="", library=library) as trials:
        check_same(run(trials), run(trials))
        (found,) = trials.warm.doubts
    assert doubt in found


def test_a_library_that_imports_the_users_code_sees_its_edits(project, tmp_path):
    script = "import first, library\nprint(library.value)"
    with project(script, first="", library="from plugin import value") as trials:
        plugin = tmp_path / "project/plugin.py"
        plugin.write_text("value = 1")
        run(trials)
        edited = trials.attempt(Sources(), {str(plugin): b"value = 2"})
    assert (edited.ending.warm, edited.ending.output) == (True, "2\n")


def test_a_submodule_that_a_function_imports_is_in_the_table_of_modules(project):
    package = {
        "library/__init__": "def export():\n    from library import backend\n    return backend",
        "library/backend": "",
    }
    script = "import sys, library\nprint(library.export() is sys.modules.get('library.backend'))"
    with project(script, **package) as trials:
        check_same(run(trials), run(trials))


def test_a_crash_that_no_rule_explains_is_run_again_cold(project):
    with project("import library", library="") as trials:
        run(trials)
        ending = run(trials, "import library\nraise KeyError").ending
    assert (ending.warm, ending.status) == (False, 1)


def test_a_trial_that_a_signal_ends_is_run_again_cold(project):
    with project("import library", library="") as trials:
        run(trials)
        ending = run(trials, "import os; os.abort()").ending
    assert (ending.warm, ending.status) == (False, -6)


def test_launchers_and_the_switch_keep_trials_cold(project, monkeypatch):
    trials = project("import library", library="")
    launched = dataclasses.replace(trials, target=target.launcher(["env", *trials.target.command]))
    with launched:
        assert [run(launched).ending.warm for _ in range(2)] == [False, False]
    monkeypatch.setenv("SUTURE_WARM", "0")
    with trials:
        assert [run(trials).ending.warm for _ in range(2)] == [False, False]


def test_torch_gives_the_same_evidence(project):
    script = """
        import numpy as np
        import torch
        from huggingface_hub import hf_api
        from wrapper import clip_grad_norm_, create_repo, save

        model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(3, 1))
        optimiser = torch.optim.Adam(model.parameters())
        for x in torch.tensor(np.random.rand(50, 8, 3), dtype=torch.float32):
            model(x).square().mean().backward()
            clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
        save(model.state_dict(), "model.pt")
        print(create_repo("someone/model"), hf_api.get_session.__code__.co_name)
    """
    wrapper = """
        from huggingface_hub import create_repo
        from torch import save
        from torch.nn.utils import clip_grad_norm_
    """
    trials = project(script, wrapper=wrapper)
    trials.offline = True
    with trials:
        cold, warm = run(trials, predict=True), run(trials, predict=True)
        assert not trials.warm.doubts
    assert cold.ending.output.endswith("someone/model get_guarded_session\n")
    assert [finding.rule for finding in warm.alarms] == ["gradients-not-cleared"]
    check_same(cold, warm)
    assert warm.process.reruns.keys() == cold.process.reruns.keys() != set()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_keras_gives_the_same_evidence_on_the_back_end_that_the_script_sets(project, backend):
    script = f"""
        import os
        os.environ["KERAS_BACKEND"] = "{backend}"
        import keras
        import numpy as np

        model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2, activation="softmax")])
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(np.random.rand(256, 3), np.random.randint(2, size=256), epochs=9, verbose=0)
        print(keras.backend.backend())
    """
    with project(script) as trials:
        cold, warm = run(trials, predict=True), run(trials, predict=True)
    assert warm.ending.warm
    assert warm.ending.output.endswith(f"{backend}\n")
    assert evidence(warm) == evidence(cold)


@pytest.mark.parametrize("has_room", [True, False])
def test_the_plain_run_starts_early_only_where_there_is_room(project, monkeypatch, has_room):
    monkeypatch.setattr("suture.runner.plain_run.has_room_for_two", lambda usage: has_room)
    with project("import library", library="") as trials:
        files = {str(trials.target.main): b"import time; print(time.time())"}
        run(trials), run(trials)
        trials.expect_plain_run({str(trials.target.main): b"while True: pass"}, 240)
        trials.expect_plain_run(files, 240)  # which stops the one before
        if has_room:
            trials._plain._early.result(lambda: None)
        asked = time.time()
        assert (float(trials.run_plainly(files, 240).output) < asked) == has_room


def test_the_first_trial_shows_how_much_room_a_run_needs(project):
    script = "import library, time; data = b'x' * 300_000_000; time.sleep(1)"
    with project(script, library="") as trials:
        assert not run(trials).ending.warm
        usage = trials.warm.usage
    assert usage.memory > 300_000_000 and 0 < usage.cores < 1.5


def test_there_is_no_room_beside_a_run_that_takes_every_core_or_most_memory():
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert not has_room_for_two(Usage(cores=os.cpu_count(), memory=1))
    assert not has_room_for_two(Usage(cores=1, memory=memory // 2))
