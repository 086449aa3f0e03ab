"""A program pays at its start only for the modules that it uses."""

import sys

import pytest

UNUSED = ["gather", "nested", "arrow_export", "views", "routing", "shards", "cache", "display"]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="imports are lazy from Python 3.15 on")
def test_a_first_lookup_loads_only_what_it_needs(run_python):
    script = """
        import sys
        np.save("keys.npy", np.arange(10))
        assert bs.open("keys.npy").find(5) == 5
        print(*(name.rpartition(".")[2] for name in sys.modules if name.startswith("binsearch.")))
    """
    loaded = run_python(script).split()
    assert "npy" in loaded
    assert not set(loaded) & set(UNUSED)
