"""Judges a finished run for a reader who is no engineer: how good the model is, and what next."""

from pathlib import Path
from typing import Any

from coqui_stt_training.base.command import command_line
from coqui_stt_training.base.log import counted
from coqui_stt_training.checkpoints.keeping import training_record
from coqui_stt_training.checkpoints.pointers import BEST, LAST
from coqui_stt_training.checkpoints.verdict import Verdict, read_verdict
from coqui_stt_training.decoding.own_scorer import ScorerRecord, read_scorer_record
from coqui_stt_training.hub.base_model import base_licence, base_title, identify
from coqui_stt_training.models.encoder import EncoderSpec
from coqui_stt_training.planning.stages import ScorerStage
from coqui_stt_training.stages.context import Run
from coqui_stt_training.training.trackers.history import history_of

# Above this CER, a transcript is quicker to type than to correct.
_USELESS_CER = 0.7
# A model is still improving if its last third of training lowered the dev CER by this share.
_NOTABLE_GAIN = 0.03
# With more unknown words than this, text helps more than time. It is also the cheaper remedy.
_MANY_UNKNOWN_WORDS = 0.1
# Below this much speech, a pretrained model helps more than anything else.
_LEAST_SECONDS_FROM_SCRATCH = 5 * 3600


def judge(run: Run, comparison: list[str]) -> tuple[Verdict, str]:
    """Return the verdict, and the command that would help most, if there is one."""
    folder, config = run.plan.folder, run.plan.config
    best = BEST.names(folder)[-1:] if run.data.dev else []
    record = training_record(folder / best[0]) if best else {}
    if not {"wer", "cer"} <= record.get("score", {}).keys():
        lines = ["The model had no dev set, so its accuracy is unknown. A dev set would tell."]
        return Verdict(tuple(lines), *_base(run)), _command(run, dev_files=["DEV.csv"])
    has_scorer = any(isinstance(stage, ScorerStage) for stage in run.plan.stages)
    scorer = read_scorer_record(folder) if has_scorer else None
    is_improving, is_useless = _is_improving(folder, record), record["score"]["cer"] > _USELESS_CER
    if is_useless:
        wrong = round(100 * min(1, record["score"]["cer"]))
        lines = [f"The model has learnt nothing usable: {wrong} letters in 100 are wrong."]
    else:
        lines = _accuracy(run, record["score"], scorer)
    lines += comparison
    lines.append(
        f"It was {'still' if is_improving else 'no longer'} improving when training ended."
    )
    if scorer:
        share = round(100 * scorer.unknown_share)
        lines.append(
            f"Of 100 words in the dev set, {share} are in none of the texts that it knows."
        )

    lacks_words = scorer is not None and scorer.unknown_share > _MANY_UNKNOWN_WORDS
    speech = sum(one.seconds.sum() for one in run.data.train)
    is_pretrained = isinstance(run.plan.start.spec, EncoderSpec)
    changes: dict[str, Any]
    if is_useless and not is_pretrained and speech < _LEAST_SECONDS_FROM_SCRATCH:
        advice = "a pretrained model, which needs far less speech"
        changes = {"pretrained_model": "facebook/w2v-bert-2.0", "checkpoint_dir": "NEW_FOLDER"}
        changes |= {"max_time": config.max_time or "30m"}
        sets = {name: config[name] for name in ("train_files", "dev_files", "test_files")}
        return _with_advice(run, lines, advice), _as_command(changes | sets)
    if lacks_words and not is_useless and not config.text_files:
        advice = "any other text in the language. Adding it takes no training"
        changes = {"text_files": ["TEXT.txt"]}
    elif is_improving or (is_useless and record["step"] < 1000):
        advice, changes = "more training time", _more_time(run)
    else:
        advice = "more transcribed speech"
        if is_useless:
            advice = "a check that each transcript belongs to its clip, and then more speech"
        changes = {"train_files": [*config.train_files, "MORE.csv"]}
    return _with_advice(run, lines, advice), _command(run, **changes)


def _accuracy(run: Run, score: dict[str, float], scorer: ScorerRecord | None) -> list[str]:
    minutes = sum(one.seconds.sum() for one in run.data.dev) / 60
    # In a script without spaces a whole sentence counts as one word, so only letters tell.
    has_words = bool(run.plan.start.spec.alphabet.word_separator)
    unit, metric = ("word", "wer") if has_words else ("character", "cer")

    def share(rate: float) -> str:
        count = round(100 * rate)
        return f"{counted(count, unit)} in 100 {'is' if count == 1 else 'are'} wrong"

    # The scorer's record has the beam search that `evaluate` uses, and training decodes greedily.
    without = getattr(scorer, f"{metric}_without") if scorer else score[metric]
    wrong = share(without)
    if scorer and scorer.is_kept:
        with_it = share(getattr(scorer, f"{metric}_with"))
        wrong = f"{with_it} with its scorer, and {round(100 * without)} without"
    lines = [f"On the dev set ({minutes:.1f} minutes of speech), {wrong}."]
    return [*lines, "A scorer did not help."] if scorer and not scorer.is_kept else lines


def _is_improving(folder: Path, best: dict[str, Any]) -> bool:
    """Tell whether the last third of the validations lowered the best dev CER.

    A run that ended on a stall is never improving. The comparison alone can miss that, since most
    validations may belong to an earlier stage.
    """
    if any(training_record(folder / name).get("stalled_at") for name in LAST.names(folder)[-1:]):
        return False
    rows = history_of(folder, best.get("lineage", ""))
    points = [row for row in rows if row.get("role") == "dev" and row.get("cer") is not None]
    if len(points) < 3:
        return True
    split = max(1, 2 * len(points) // 3)
    before, after = (min(row["cer"] for row in part) for part in (points[:split], points[split:]))
    return bool(0 < after < (1 - _NOTABLE_GAIN) * before)


def _more_time(run: Run) -> dict[str, Any]:
    """A finished command that epochs or steps limit trains as much more when it is run again."""
    minutes = max(1, round(2 * run.max_seconds / 60))
    return {"max_time": f"{minutes}m"} if run.max_seconds else {}


def _with_advice(run: Run, lines: list[str], advice: str) -> Verdict:
    return Verdict((*lines, f"What would help most is {advice}."), *_base(run))


def _base(run: Run) -> tuple[str, str]:
    """Return the pretrained model's name and licence. A model passes them on to its offspring."""
    start, config = run.plan.start, run.plan.config
    base = start.spec.base
    if not base and start.checkpoint and start.checkpoint.is_published:
        base = identify(config.pretrained_model, config.pretrained_language)
    if base:
        return base_title(base), base_licence(base)
    earlier = read_verdict(start.checkpoint.prefix.parent) if start.checkpoint else None
    return (earlier.base_model, earlier.base_licence) if earlier else ("", "")


def _command(run: Run, **changes: Any) -> str:
    """Write the user's command with some changes, so that it goes on from the model just made."""
    given = run.plan.config.given()
    flags = {name: value for name, value in given.items() if name != "load_train"}
    return _as_command(flags | changes)


def _as_command(flags: dict[str, Any]) -> str:
    words = ["python", "-m", "coqui_stt_training.train"]
    for name, value in flags.items():
        if values := value if isinstance(value, list) else [value]:
            words += [f"--{name}", *map(str, values)]
    return command_line(words)
