"""`--help`, grouped by subject."""

import inspect
import sys
import textwrap
from dataclasses import MISSING, Field, fields
from pathlib import Path
from typing import Any

from coqui_stt_training.config.fields import LIMITS, is_list, value_type
from coqui_stt_training.config.flags import Flags

_SYNTAX = """\
Write --name value or --name=value. Lists are separated by spaces. A bare boolean flag means true.
--config_path FILE loads flags from a JSON object; flags on the command line override it."""


def flags_by_subject(config_class: type[Flags]) -> dict[str, list[Field[Any]]]:
    declared = {field.name: field for field in fields(config_class)}
    groups = {}
    for group in config_class.__mro__:
        own = [declared.pop(name) for name in inspect.get_annotations(group) if name in declared]
        if own:
            groups[(group.__doc__ or group.__name__).splitlines()[0]] = own
    return groups


def describe_value(field: Field[Any]) -> str:
    if field.metadata.get("choices"):
        return "|".join(field.metadata["choices"]) + (" ..." if is_list(field) else "")
    if is_list(field):
        return "TEXT ..."
    return {bool: "true|false", int: "N", float: "X", Path: "PATH"}.get(value_type(field), "TEXT")


def describe_default(field: Field[Any]) -> str:
    if field.default in (MISSING, None, "") or field.metadata.get("required"):
        return ""
    return str(field.default).lower() if isinstance(field.default, bool) else str(field.default)


def describe_names(field: Field[Any]) -> list[str]:
    names = [field.name, *field.metadata.get("aliases", ())]
    bare = [field.name.upper()] if field.metadata.get("positional") else []
    return bare + [f"-{name}" if len(name) == 1 else f"--{name}" for name in names]


def format_help(config_class: type[Flags], command: str, description: str) -> str:
    program = Path(sys.argv[0]).name
    if command and not program.startswith("coqui-stt "):
        program = f"python -m coqui_stt_training.{command}"
    usage = " ".join([program, "[flags]", *filter(None, map(_in_usage, fields(config_class)))])
    lines = [f"usage: {usage}", "", description.strip(), "", _SYNTAX]
    for subject, group in flags_by_subject(config_class).items():
        lines += ["", f"{subject}:"]
        for field in group:
            rules, default = field.metadata, describe_default(field)
            text = rules.get("help", "") + (f" [{default}]" if default else "")
            limits = [f"{LIMITS[r][0]} {rules[r]}" for r in LIMITS if rules.get(r) is not None]
            value = ", ".join([describe_value(field), *limits])
            lines.append(f"  {', '.join(describe_names(field))} {value}")
            lines += textwrap.wrap(text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def _in_usage(field: Field[Any]) -> str:
    if not field.metadata.get("positional"):
        return f"--{field.name} {describe_value(field)}" if field.metadata.get("required") else ""
    name = field.name.upper() + " ..." * is_list(field)
    return name if field.metadata["required"] else f"[{name}]"
