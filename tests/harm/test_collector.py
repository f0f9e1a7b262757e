"""The probe's set-up starts no garbage collection, and keeps the script's settings for it."""

import sys

import pytest

SET_UP = """
import gc, weakref
from suture.probe.collector import long_lived

class Cycle:
    def __init__(self):
        self.itself = self

garbage = weakref.ref(Cycle())
collections = []
gc.callbacks.append(lambda phase, facts: collections.append(facts["generation"]))
with long_lived():
    kept = [[] for _ in range(200_000)]
more = [[] for _ in range(20_000)]
assert collections and 2 not in collections, collections
gc.collect()
assert garbage() is None
"""


def test_long_lived_objects_bring_on_no_full_collection_and_garbage_is_still_found(project):
    done = project.run(sys.executable, "-c", SET_UP)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("setting", "state"),
    [("pass", "True False"), ("gc.disable()", "False False"), ("gc.freeze()", "True True")],
)
def test_a_forked_worker_has_the_scripts_own_settings(watch, setting, state):
    watched = watch(
        f"""
        import gc, os
        gc.unfreeze()
        {setting}
        if os.fork() == 0:
            print(gc.isenabled(), gc.get_freeze_count() > 0, flush=True)
            os._exit(0)
        os.wait()
        """
    )
    assert watched.output.strip() == state
