"""Loads a dict of arrays: chooses them, makes room for them, and has them filled."""

from __future__ import annotations

import difflib
import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from . import _arrays, _dtypes, _file_memory, _splits
from ._catalog import Catalog, Stored
from ._file_reads import Read, read_all
from ._file_team import together
from ._file_transfer import Options
from ._splits import Rows, Rule, Split
from ._teams import TEAM_WORLD, Team

Keys = Iterable[str] | Callable[[str], object] | None


class _Choice(NamedTuple):
    stored: Stored
    shape: tuple[int, ...]  # of this PE's part
    rows: Rows | None  # None for the whole

    @property
    def nbytes(self) -> int:
        return (self.rows or self.stored.layout).nbytes


def _names(catalog: Catalog, keys: Keys, out: Any) -> list[str]:  # noqa: ANN401
    if out is not None and not isinstance(out, Mapping):
        raise TypeError(f"{catalog.path!r} holds named arrays, so out must be a dict of arrays")
    offered = catalog.names if out is None else out
    if keys is None or callable(keys):
        names = [name for name in offered if keys is None or keys(name)]
    elif isinstance(keys, Iterable):
        names = list(dict.fromkeys([keys] if isinstance(keys, str) else keys))
    else:
        raise TypeError(f"keys must be names or a function of a name, not {type(keys).__name__}")
    for name in names:
        if name not in catalog.names:
            similar = difflib.get_close_matches(str(name), catalog.names, 1)
            hint = f"; it has {similar[0]!r}" if similar else ""
            raise ValueError(f"{catalog.path!r} has no array named {name!r}{hint}")
        if name not in offered:
            raise ValueError(f"keys has {name!r}, but out does not")
    return names


def _choose(stored: Stored, name: str, rule: Rule, team: Team) -> _Choice:
    layout = stored.layout
    if rule is None:
        return _Choice(stored, layout.shape, None)
    if stored.member is not None:
        raise ValueError(f"split is for safetensors, but {stored.path!r} is an .npz file")
    if isinstance(rule, tuple):
        axis, part = _splits.checked_range(rule, layout.shape, name)
    else:
        axis = _splits.checked_axis(rule, layout.shape, name)
        part = _splits.chunk(layout.shape[axis], team.rank, team.size)
    return _Choice(stored, *_splits.sliced(layout, axis, part))


def _summary(chosen: dict[str, _Choice], team: Team | None) -> str:
    """What the PEs must agree on. With no team, each may have a file of its own."""
    facts = [
        (name, team and (choice.stored.layout, choice.rows is None))
        for name, choice in chosen.items()
    ]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def load_dict(
    catalog: Catalog,
    keys: Keys,
    split: Split,
    out: Any,  # noqa: ANN401
    like: object,
    group: Team | None,
    options: Options,
) -> dict[str, Any]:
    """The members of `group` fail together, and leave no symmetric array behind if they do."""
    allocates, team = _file_memory.allocates(out, like), options.team
    arrays: dict[str, Any] = {}

    def plan() -> dict[str, _Choice]:
        rules = _splits.rules_for(split, catalog.names)
        chosen = {
            name: _choose(catalog.find(name), name, rules.get(name), team or TEAM_WORLD)
            for name in _names(catalog, keys, out)
        }
        for name, (stored, shape, _) in chosen.items():
            code, is_fortran = stored.layout.code, stored.layout.is_fortran
            if out is not None:
                arrays[name] = out[name]
                labels = f"out[{name!r}]", f"{name!r} in {stored.path!r}"
                _file_memory.require_fit(out[name], shape, code, is_fortran, *labels)
            elif not allocates:
                arrays[name] = _file_memory.new_like(like, shape, code, is_fortran, options.stream)
        return chosen

    def share(chosen: dict[str, _Choice]) -> object:
        return _summary(chosen, team), [choice.nbytes for choice in chosen.values() if allocates]

    chosen, told = together(group, plan, share)
    for rank, (summary, sizes) in enumerate(told):
        if summary != told[0][0] or len(sizes) != len(told[0][1]):
            raise ValueError(f"ranks 0 and {rank} differ in the arrays that they load or split")
    try:
        if allocates:
            rooms = map(max, zip(*(sizes for _, sizes in told), strict=True))
            for (name, choice), room in zip(chosen.items(), rooms, strict=True):
                dtype = _dtypes.name_of(choice.stored.layout.code)
                arrays[name] = _arrays.allocate(choice.shape, dtype, room=room)
        reads = [
            Read(choice.stored, choice.rows, arrays[name], f"the array for {name!r}")
            for name, choice in chosen.items()
        ]
        read_all(
            reads, group, options, catalog.path, catalog.open_member, catalog.require_unchanged
        )
    except BaseException:
        for array in arrays.values() if allocates else ():
            _arrays.free(array)
        raise
    return arrays
