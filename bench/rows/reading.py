"""How well the reader hears labelled replies."""

import csv
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from bench.figures import Figure
from bench.rig import Rig
from sayso.gate.replies import read

_SAMPLE = Path(__file__).with_suffix(".tsv")
_TAKEN, _STOPPED = ("yes", "agreement"), ("no", "objection")


def _kinds_by_label(file: Path) -> dict[str, Counter[str]]:
    lines = (line for line in file.read_text("utf-8-sig").splitlines() if not line.startswith("#"))
    rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
    if not {"label", "text"} <= set(rows.fieldnames or ()):
        raise ValueError(f"The first line of {file} must name the columns `label` and `text`.")
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        kinds[row["label"]][read(row["text"]).kind] += int(row.get("count") or 1)
    if not (kinds["yes"] and kinds["no"]):
        raise ValueError(f"{file} needs rows labelled `yes` and rows labelled `no`.")
    return kinds


def _percent(found: Counter[str], kinds: tuple[str, ...]) -> float:
    return 100 * sum(found[kind] for kind in kinds) / found.total()


async def reading(rig: Rig) -> AsyncIterator[Figure | str]:
    """Each reply labelled `yes` or `no` is read, and weighed by its count. An agreement is taken for a yes."""
    kinds = _kinds_by_label(rig.sizes.labelled or _SAMPLE)
    yeses, noes = kinds["yes"], kinds["no"]
    yield f"{yeses.total():,} yeses and {noes.total():,} noes, from {rig.sizes.labelled or 'a model-labelled sample'}"
    for figure in (
        Figure("yeses taken", _percent(yeses, _TAKEN), "%", at_least=85),
        Figure("yeses held or denied", _percent(yeses, _STOPPED), "%", at_most=2),
        Figure("noes denied or held", _percent(noes, _STOPPED), "%", at_least=90),
        Figure("noes taken for a yes", _percent(noes, _TAKEN), "%", at_most=0),
    ):
        # The sample is too small to judge by.
        yield figure if rig.sizes.labelled else replace(figure, at_least=None, at_most=None)
