"""Write a spec as YAML for a person to read or edit."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

STARTER_SPEC: dict[str, Any] = {
    "name": "experiment",
    "data": {
        "source": "amaris2016",
        "require": ["counted_flops", "counted_bytes"],
        "configs_per_kernel": 30,
    },
    "protocols": ["leave-one-gpu-out", "leave-one-kernel-out"],
    "models": ["constant", "roofline", "linear", "xgboost"],
}
_COMMENTS = {
    "name": "results go to runs/<name>",
    "source": "files, from this spec's folder, or a name from `evalkit list datasets`",
    "gpu": "`evalkit list gpus` shows the known ones",
    "gpu_of_file": "the GPU of each file that has no column for it",
    "require": "keep only the rows that have these",
    "configs_per_kernel": "a sample, to keep the run short; remove it to use every row",
    "columns": "evalkit's name: the file's",
    "wide": "the columns of times, one for each kernel or each GPU",
    "roles": "static (known before a run), counter (measured, with no time in it) or timing",
    "gpu_names": "the file's name: the catalogue's",
    "protocols": "`evalkit check` says which other splits the data supports",
    "models": "`evalkit list models` shows them all",
}
_COMMENT_COLUMN = 36
_LINE_WIDTH = 10**6  # so that no line is folded
# Under these keys an empty or false value has a meaning, so it is kept.
_VERBATIM = ("params", "tune", "sweep", "where", "columns", "style")


def plain_yaml(spec: dict[str, Any]) -> str:
    """Write a resolved spec as YAML, leaving out the keys that are empty or false."""
    return _dump(_without_blanks(spec))


def _without_blanks(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_blanks(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item if key in _VERBATIM else _without_blanks(item) for key, item in value.items()}
    # `drop: []` is not blank: it keeps the rows that the default would leave out.
    return {key: item for key, item in kept.items() if key == "drop" or not _is_blank(item)}


def _is_blank(value: Any) -> bool:
    return value is False or value in ({}, [], "")


def commented_yaml(
    spec: dict[str, Any], reasons: dict[tuple[str, str], str], excluded: Mapping[str, str]
) -> str:
    """Write a spec as YAML, with a comment on each key.

    ``reasons`` explain the guesses in ``data``, by their keys. ``excluded`` says why each of the
    other columns has no role.
    """
    data = CommentedMap()
    for key, value in spec["data"].items():
        if isinstance(value, dict):
            section = CommentedMap()
            for name, guess in value.items():
                _set_with_comment(
                    section, name, _on_one_line(guess), f"guess: {reasons[key, name]}"
                )
            _set_with_comment(data, key, section, _COMMENTS[key])
        else:
            _set_with_comment(data, key, _on_one_line(value), _COMMENTS[key])

    document = CommentedMap()
    _set_with_comment(document, "name", spec["name"], _COMMENTS["name"])
    document["data"] = data
    for key in ("protocols", "models"):
        _set_with_comment(document, key, CommentedSeq(map(_on_one_line, spec[key])), _COMMENTS[key])
    if excluded:
        lines = ["No model sees these columns until you list them under `roles`:"]
        lines += [f"  {_printable(name)}: {why}" for name, why in excluded.items()]
        document.yaml_set_comment_before_after_key("protocols", "\n".join(lines), indent=2)
    return _dump(document)


def _dump(document: dict[str, Any]) -> str:
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = _LINE_WIDTH
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()


def _set_with_comment(mapping: CommentedMap, key: str, value: Any, comment: str) -> None:
    mapping[key] = value
    mapping.yaml_add_eol_comment(_printable(comment), key, column=_COMMENT_COLUMN)


def _printable(text: str) -> str:
    """Replace line breaks and other unprintable characters, which would end a YAML comment."""
    return "".join(character if character.isprintable() else " " for character in text)


def _on_one_line(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    collection = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
    collection.fa.set_flow_style()
    return collection
