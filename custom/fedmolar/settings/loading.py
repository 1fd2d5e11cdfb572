"""Settings from a preset or file, `--set` overrides and named variants, with errors that name the key."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from fedmolar.errors import InputError, suggest
from fedmolar.settings.schema import WIDE, Settings

PRESETS = sorted(
    file.name.removesuffix(".yaml")
    for file in resources.files("fedmolar.presets").iterdir()
    if file.name.endswith(".yaml")
)
DEFAULT_VARIANT = "default"
# Variants are compared case by case, so they share everything that decides which cases there are.
_VARIABLE = ("arms", "model", "image", "augment", "train", "federation", "strategy", "privacy")
_FIXED = (
    "federation.test_only",
    "federation.sharing",
    "federation.share_local_models",
    "federation.quorum",
    "federation.timeout",
    "privacy.secure_sum",
    "privacy.bounded",
)
_SET_BY_VIEW = {"size": "image", "centre": "model"}  # Each key of `view`, and the section that has it too.

# By key, dotted or nested; or as the `KEY=VALUE` texts that --set takes.
Changes = Mapping[str, Any] | Sequence[str] | None
Schema = TypeVar("Schema", bound=BaseModel)
_TEXT, _NULL = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"
_VARIANTS = dict[str, Settings]


def load_settings(config: str | Path = "paper", overrides: Changes = None) -> Settings:
    """Return a study's settings.

    Args:
        config: A preset's name, or a YAML file, which may extend a preset.
        overrides: Changes to it, as `KEY=VALUE` texts or as a mapping with dotted or nested keys.
    """
    return _overridden(_read_config(str(config)), overrides)


def amended(settings: Settings, overrides: Changes, only: Sequence[str] = ("*",), otherwise: str = "") -> Settings:
    """Return `settings` with changes.

    Args:
        settings: Those to start from.
        overrides: As for `load_settings`.
        only: The keys that may change, in which `*` stands for anything.
        otherwise: Why no other key may, in words that follow its name.
    """
    changed = _overridden(settings.model_dump(mode="json"), overrides)
    for key in differing_keys(settings, changed):
        if not any(fnmatchcase(key, pattern) for pattern in only):
            raise InputError(f"{key} {otherwise}. Set only {', '.join(only)}.")
    return changed


def _overridden(values: Mapping[str, Any], overrides: Changes) -> Settings:
    if isinstance(overrides, Mapping):
        values, overrides = _changed(values, to_jsonable_python(dict(overrides), fallback=_as_plain)), ()
    for override in [overrides] if isinstance(overrides, str) else overrides or ():
        key, equals, text = override.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes KEY=VALUE, such as train.rounds=5, but got {override!r}.")
        values = _changed(values, {key.strip(): _parse_yaml(text, f"--set {key}", _kind_of(key.strip(), Settings))})
    settings = validated(Settings, values)
    variants_of(settings)
    return settings


def _changed(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """As `merged`. What `changes` set holds in every view, whatever `values` had for one."""
    named = merged({}, changes)
    own = [
        key for key, section in _SET_BY_VIEW.items() if isinstance(named.get(section), dict) and key in named[section]
    ]
    return merged(merged(values, {f"view.{key}": None for key in own}), changes)


def _as_plain(value: Any) -> Any:
    """Python callers give ranges and NumPy's numbers where YAML would give lists and plain ones."""
    if isinstance(value, range):
        return list(value)
    if not hasattr(value, "tolist"):
        raise InputError(f"A setting cannot be {value!r}. Give code of your own as the text `module:name`.")
    return value.tolist()


def variants_of(settings: Settings, view: str | None = None) -> dict[str, Settings]:
    """Return the full settings of each variant that `settings` name; without any, themselves as `default`.

    `view` is the one that the data were found to have. If the settings ask for it, its own values apply.
    """
    base = settings.model_dump(mode="json", exclude={"variants"})
    if view == settings.view.name != WIDE:
        base = _changed(
            base, {f"{to}.{key}": base["view"][key] for key, to in _SET_BY_VIEW.items() if base["view"][key]}
        )
    resolved = {}
    for name, changes in (settings.variants or {DEFAULT_VARIANT: {}}).items():
        try:
            variant = validated(Settings, merged(base, changes))
        except InputError as error:
            raise InputError(f"Variant {name}: {error}") from error
        for key in differing_keys(validated(Settings, base), variant):
            if key.partition(".")[0] not in _VARIABLE or key in _FIXED:
                raise InputError(f"Variant {name} changes {key}, which all variants of a study share.")
        resolved[name] = variant
    return resolved


def sets_epsilon(settings: Settings) -> bool:
    """Return whether any variant of the `settings` does. All share one split, so that decides how it is dealt."""
    return any(variant.privacy.epsilon for variant in variants_of(settings).values())


def differing_keys(first: Settings, second: Settings) -> list[str]:
    """Return the dotted keys in which `first` and `second` differ."""
    others = dict(flattened(second))
    return [key for key, value in flattened(first) if value != others[key]]


def flattened(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting of `section` as its dotted key, after `prefix`, and its value."""
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def merged(base: Mapping[str, Any], changes: Mapping[str, Any], names: bool = False) -> dict[str, Any]:
    """Return `base` with `changes` laid over it. Keys may be nested or dotted, unless they are variants' `names`."""
    result = copy.deepcopy(dict(base))
    for key, value in changes.items():
        head, dot, rest = (str(key), "", "") if names else str(key).partition(".")
        if dot:
            value = {rest: value}
        if isinstance(value, Mapping):
            below = result.get(head)
            value = merged(below if isinstance(below, Mapping) else {}, value, names=key == "variants")
        result[head] = value
    return result


def validated(schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Return the `values` as a `schema`, or raise an InputError that names each bad key."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # A value that fits no branch of a union gives one error a branch; the first is enough.
        problems: dict[tuple[Any, ...], str] = {}
        for detail in error.errors():
            problems.setdefault(detail["loc"][:2], _explain(schema, detail))
        raise InputError("\n".join(problems.values())) from None


def read_yaml_mapping(path: Path, schema: type[BaseModel] | None = None) -> dict[str, Any]:
    """Return the keys and values of the YAML file at `path`. What `schema` takes as text stays as it was typed."""
    try:
        values = _parse_yaml(path.read_text(encoding="utf-8-sig"), str(path), schema or Any)
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {error}") from error
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold lines of the form `key: value`.")
    return values or {}


def _read_config(config: str) -> dict[str, Any]:
    if config in PRESETS:
        preset = resources.files("fedmolar.presets") / f"{config}.yaml"
        values = yaml.safe_load(preset.read_text(encoding="utf-8"))
        return merged(_read_config(values.pop("extends")) if "extends" in values else {}, values)
    if not Path(config).is_file():
        raise InputError(f"--config {config} is neither a file nor a preset. {suggest(config, PRESETS)}")
    return extended({"extends": "paper"} | read_yaml_mapping(Path(config), Settings), config)


def extended(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Return the `values` of the file `source`, laid over the preset that they name under `extends`."""
    if (base := values["extends"]) not in PRESETS:
        raise InputError(f"{source}: `extends: {base}` names no preset. {suggest(str(base), PRESETS)}")
    return _changed(_read_config(base), {key: value for key, value in values.items() if key != "extends"})


def shortened(settings: Settings) -> dict[str, Any]:
    """Return `settings` as `extended` takes them: the nearest preset, and what differs from it."""
    values = to_jsonable_python(dict(flattened(settings)))
    ways = [
        {"extends": name} | {key: values[key] for key in differing_keys(settings, load_settings(name))}
        for name in PRESETS
    ]
    return next(way for way in sorted(ways, key=len) if validated(Settings, extended(way, "")) == settings)


def _explain(schema: type[BaseModel], detail: Mapping[str, Any]) -> str:
    key = ".".join(part for part in detail["loc"][:2] if isinstance(part, str))
    if detail["type"] == "extra_forbidden":
        if isinstance(detail["input"], Mapping) and detail["input"]:
            key += f".{next(iter(detail['input']))}"
        return f"Unknown setting {key}. {suggest(key, dict(flattened(schema.model_construct())))}"
    message = detail["msg"].removeprefix("Value error, ")
    if isinstance(detail["input"], Mapping) or not key:
        return f"Bad setting{f' in {key}' if key else ''}: {message}."
    hint = " Write a list as [a,b]." if detail["type"] == "tuple_type" else ""
    return f"Bad setting {key}={detail['input']}: {message.replace('tuple', 'list')}.{hint}"


def _parse_yaml(text: str, source: str, kind: Any) -> Any:
    """The value of the YAML `text`, which is meant for this `kind` of type or schema, and is called `source`."""
    try:
        loader = yaml.SafeLoader(text)
        node = loader.get_single_node()
        return None if node is None else loader.construct_document(_with_text_kept(loader, node, kind))
    except (yaml.YAMLError, ValueError) as error:  # ValueError is for a date that does not exist.
        raise InputError(f"{source} is not valid YAML: {error}") from error


def _kind_of(key: str, kind: Any) -> Any:
    """The type under a dotted `key` of the schema `kind`, or Any where the schema does not say."""
    for name in [key] if kind is _VARIANTS else str(key).split("."):  # A variant's name may hold dots.
        if kind is _VARIANTS:
            kind = Settings
        elif kind is Settings and name == "variants":
            kind = _VARIANTS
        elif kind == dict[str, str]:
            kind = str
        elif isinstance(kind, type) and issubclass(kind, BaseModel) and name in kind.model_fields:
            kind = kind.model_fields[name].annotation
        else:
            return Any
    return kind


def _with_text_kept(loader: yaml.SafeLoader, node: yaml.Node, kind: Any) -> yaml.Node:
    """Nodes are copied, as an anchor may use one both as a name and as a number."""
    if isinstance(node, yaml.MappingNode) and kind is not Any:
        loader.flatten_mapping(node)
        pairs = [
            (_as_text(key), _with_text_kept(loader, value, _kind_of(key.value, kind))) for key, value in node.value
        ]
        return yaml.MappingNode(node.tag, pairs, node.start_mark, node.end_mark)
    if not _is_text(kind) or node.tag == _NULL:
        return node
    if isinstance(node, yaml.SequenceNode):
        return yaml.SequenceNode(node.tag, [_as_text(item) for item in node.value], node.start_mark, node.end_mark)
    return _as_text(node)


def _as_text(node: yaml.Node) -> yaml.Node:
    return yaml.ScalarNode(_TEXT, node.value) if isinstance(node, yaml.ScalarNode) else node


def _is_text(kind: Any) -> bool:
    """Whether this type takes only text, or lists of it."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is None:
        return kind in (str, type(None), ...) or isinstance(kind, str)  # A text itself is one of a Literal's.
    return all(map(_is_text, parts[:1] if origin is Annotated else parts))
