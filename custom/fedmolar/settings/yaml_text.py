"""YAML in which a name stays as it was typed.

YAML alone reads `no` and `off` as false, `01` as 1 and `1.10` as 1.1, which is wrong for a class, a site or a folder.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel

from fedmolar.errors import InputError
from fedmolar.settings.schema import Settings

_TEXT, _NULL = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"
_VARIANTS = dict[str, Settings]


def parse_yaml(text: str, source: str, kind: Any) -> Any:
    """Return the value of the YAML `text`, which is meant for this `kind` of type or schema, and is called `source`."""
    try:
        loader = yaml.SafeLoader(text)
        node = loader.get_single_node()
        return None if node is None else loader.construct_document(_with_text_kept(loader, node, kind))
    except (yaml.YAMLError, ValueError) as error:  # ValueError is for a date that does not exist.
        raise InputError(f"{source} is not valid YAML: {error}") from error


def kind_of(key: str, kind: Any) -> Any:
    """Return the type under a dotted `key` of the schema `kind`, or Any where the schema does not say."""
    for name in key.split("."):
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
        pairs = []
        for key, value in node.value:
            below = Settings if kind is _VARIANTS else kind_of(str(key.value), kind)
            pairs.append((_as_text(key), _with_text_kept(loader, value, below)))
        return yaml.MappingNode(node.tag, pairs, node.start_mark, node.end_mark)
    if not _is_text([kind]) or node.tag == _NULL:
        return node
    if isinstance(node, yaml.SequenceNode):
        return yaml.SequenceNode(node.tag, [_as_text(item) for item in node.value], node.start_mark, node.end_mark)
    return _as_text(node)


def _as_text(node: yaml.Node) -> yaml.Node:
    return yaml.ScalarNode(_TEXT, node.value) if isinstance(node, yaml.ScalarNode) else node


def _is_text(kinds: Sequence[Any]) -> bool:
    """Whether these types take only text, or lists of it."""
    for kind in kinds:
        origin, parts = get_origin(kind), get_args(kind)
        if origin is Literal:
            fits = all(isinstance(part, str) for part in parts)
        elif origin is not None:
            fits = _is_text(parts[:1] if origin is Annotated else parts)
        else:
            fits = kind in (str, type(None), ...)
        if not fits:
            return False
    return True
