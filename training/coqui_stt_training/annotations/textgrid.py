"""Praat's TextGrid files. They are read in the long and the short form, and written in the long."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from coqui_stt_training.annotations.document import Annotation, Document, Tier
from coqui_stt_training.base.errors import DataError
from coqui_stt_training.text.lines import read_text, readable_path

_START = re.compile(r'File type ?= ?"ooTextFile( short)?"\s+(Object class ?= ?)?"TextGrid"\s*\n')
_TIER_HEADING = re.compile(
    r'^\s*(?:class ?= ?)?"(?:Interval|Text)Tier"\s*\n(?:.*\n){3}\D*(\d+)\s*$', re.MULTILINE
)
# Praat writes small numbers so, and praatio cannot read them.
_EXPONENT = re.compile(r"^(\s*(?:\w+ ?= ?)?)(-?[\d.]+e[-+]?\d+) *$", re.MULTILINE)


def read_textgrid(path: Path) -> Document:
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    text, name = read_text(path).strip() + "\n", readable_path(path)
    if not (start := _START.match(text)):
        raise DataError(f"{name} is not a TextGrid in text form. In Praat, 'Save as text file'.")
    body = _EXPONENT.sub(lambda found: f"{found[1]}{float(found[2]):.20f}", text[start.end() :])
    try:
        grid = parseTextgridStr(f"\n\n\n{body}", includeEmptyIntervals=True)
        tiers = list(map(_tier, grid["tiers"]))
        counts = [len(tier["entries"]) for tier in grid["tiers"]]
        if counts == list(map(int, _TIER_HEADING.findall(body))):
            return Document(path, tiers, start=grid["xmin"], end=grid["xmax"])
    except (PraatioException, ValueError, LookupError):
        pass
    raise DataError(f"{name} is cut short or damaged. Open it in Praat, and save it again.")


def textgrid_text(tiers: Sequence[Tier], start: float, end: float) -> Iterator[str]:
    return (f"{line} \n" for line in _lines(tiers, start, end))


def _tier(parsed: dict[str, Any]) -> Tier:
    entries = [Annotation(float(one[0]), float(one[-2]), one[-1]) for one in parsed["entries"]]
    return Tier(parsed["name"], entries, "points" if parsed["class"] == "TextTier" else "intervals")


def _lines(tiers: Sequence[Tier], start: float, end: float) -> Iterator[str]:
    yield from ('File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_span(start, end, 0))
    yield from ("tiers? <exists>", f"size = {len(tiers)}", "item []:")
    for number, tier in enumerate(tiers, 1):
        are_points = tier.kind == "points"
        unit, kind = ("points", "TextTier") if are_points else ("intervals", "IntervalTier")
        yield from (f"    item [{number}]:", f'        class = "{kind}"')
        yield from (f"        name = {_quoted(tier.name)}", *_span(start, end, 8))
        yield f"        {unit}: size = {sum(1 for _ in _entries(tier, start, end))}"
        for position, entry in enumerate(_entries(tier, start, end), 1):
            yield f"        {unit} [{position}]:"
            if are_points:
                yield f"            number = {_seconds(entry.start)}"
                yield f"            mark = {_quoted(entry.text)}"
            else:
                yield from _span(entry.start, entry.end, 12)
                yield f"            text = {_quoted(entry.text)}"


def _entries(tier: Tier, start: float, end: float) -> Iterable[Annotation]:
    return tier.annotations if tier.kind == "points" else _without_gaps(tier, start, end)


def _without_gaps(tier: Tier, start: float, end: float) -> Iterator[Annotation]:
    for one in (one for one in tier.annotations if one.start < one.end):
        if start < one.start:
            yield Annotation(start, one.start, "")
        yield one
        start = one.end
    if start < end:
        yield Annotation(start, end, "")


def _span(start: float, end: float, indent: int) -> list[str]:
    return [f"{' ' * indent}xmin = {_seconds(start)}", f"{' ' * indent}xmax = {_seconds(end)}"]


def _seconds(time: float) -> str:
    """A user's times keep every digit."""
    return f"{time:.3f}" if round(time, 3) == time else repr(float(time))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
