"""Pytrees without the conveniences of Equinox that would be most of one prediction's time."""

from typing import Any, TypeVar

import equinox as eqx

Tree = TypeVar("Tree")


class Module(eqx.Module):
    """Its bound methods are plain ones, and no pytrees."""

    __getattribute__ = object.__getattribute__


def replaced(module: Tree, **fields: Any) -> Tree:
    """`dataclasses.replace` without the constructor, which looks through every static field."""
    new = object.__new__(type(module))
    vars(new).update(vars(module), **fields)
    return new
