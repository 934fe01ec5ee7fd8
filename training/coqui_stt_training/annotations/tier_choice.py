"""Which tiers of a file hold what is said."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from coqui_stt_training.annotations.document import (
    CONFIDENCE,
    UTTERANCES,
    WORDS,
    Document,
    Tier,
    companion,
)
from coqui_stt_training.base.log import counted
from coqui_stt_training.text.unicode import canonical

_MOST_LISTED = 30
_SAMPLE_CHARACTERS = 50


def named_tiers(document: Document, names: Sequence[str]) -> list[Tier]:
    """A name may hold * and ?, and may be in another case if no tier has just that name."""
    chosen: dict[int, Tier] = {}
    for name in names:
        pattern = canonical(name).casefold().replace("[", "[[]")
        exact = [tier for tier in document.tiers if tier.name == name]
        alike = (t for t in document.tiers if fnmatchcase(canonical(t.name).casefold(), pattern))
        chosen |= {id(tier): tier for tier in exact or alike}
    return list(chosen.values())


def speech_tiers(document: Document) -> list[Tier]:
    """Those that could hold utterances: no labels from a list, points, or parts of utterances."""
    parts = {
        companion(tier.name, kind)
        for tier in document.tiers
        if document.tier(companion(tier.name, CONFIDENCE))
        for kind in (WORDS, CONFIDENCE, "characters")
    }
    with_text = {tier.name for tier in document.tiers if tier.written}
    for tier in document.tiers:
        if tier.parent in parts or (tier.kind == "subdivision" and tier.parent in with_text):
            parts.add(tier.name)
    usable = (tier for tier in document.tiers if tier.kind != "points" and not tier.has_vocabulary)
    return [tier for tier in usable if tier.name not in parts]


def are_unambiguous(tiers: Sequence[Tier]) -> bool:
    """One tier, or one for each participant."""
    participants = {tier.participant for tier in tiers} - {""}
    return len(tiers) <= 1 or len(participants) == len(tiers)


def speaker_of(tier: Tier) -> str:
    """Toolbox's and FLEx's tiers are named like tx@Anna."""
    name = "" if tier.name in (UTTERANCES, "subtitles") else tier.name.rpartition("@")[2]
    return " ".join((tier.participant or name).split())


def describe_tiers(tiers: Iterable[Tier]) -> str:
    """A line for each name, with a sample of its text."""
    by_name: dict[str, list[Tier]] = {}
    for tier in tiers:
        by_name.setdefault(tier.name, []).append(tier)
    lines = []
    for name, alike in list(by_name.items())[:_MOST_LISTED]:
        texts = [one.text for tier in alike for one in tier.written]
        sample = f", such as {texts[len(texts) // 2][:_SAMPLE_CHARACTERS]!r}" if texts else ""
        unit = "point" if alike[0].kind == "points" else "annotation"
        lines.append(f"  {name!r}: {counted(len(texts), unit)} with text{sample}")
    more = [f"  and {len(by_name) - _MOST_LISTED} more"] if len(by_name) > _MOST_LISTED else []
    return "\n".join([*lines, *more])
