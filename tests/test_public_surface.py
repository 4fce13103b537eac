"""Every name, argument and flag of every release is still there, and can be called as it could then."""

import json

import pytest

from tests.fixtures.surface import FOLDER, surface


def breaks(released, now):
    """The ways in which a call that `released` took would fail or change its meaning."""
    old, new = ([each.rstrip("=") for each in taken if each[0] != "*"] for taken in (released, now))
    names = {each.strip("*="): each for each in now}
    found = [] if new[: len(old)] == old else ["order"]
    found += [f"lost {each}" for each in released if each.strip("*=") not in names]
    optional = {each.strip("*=") for each in released if each.endswith("=")}
    required = {each.strip("*=") for each in released} - optional
    return found + [f"needs {name}" for name, each in names.items() if each[-1] != "=" and name not in required]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_the_released_surface_stands(path):
    released, now = json.loads(path.read_text()), surface()
    assert [name for name in released if name not in now] == []
    # These constructors have private arguments, so that only mmjax can call them.
    called = released.keys() - {"mmjax.Corpus", "mmjax.Explanation", "mmjax.Fitted", "mmjax.models.Documents"}
    assert {name: found for name in called if (found := breaks(released[name], now[name]))} == {}


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (["a", "b=", "c=", "*d="], []),
        (["b=", "a", "*c="], ["order"]),
        (["a", "b="], ["lost *c="]),
        (["a", "b", "*c="], ["needs b"]),
        (["a", "b=", "*c=", "*d"], ["needs d"]),
    ],
)
def test_a_break_is_noticed(now, expected):
    assert breaks(["a", "b=", "*c="], now) == expected
