"""A MkDocs hook that writes the reference of commands and settings from the code, so that the two cannot differ."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer
import yaml
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from pydantic import BaseModel

from fedmolar.cli.main import app
from fedmolar.settings.schema import Settings
from fedmolar.site.policy import SitePolicy


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the two generated pages to the manual's `files`."""
    for name, parts in {"commands": commands_page(), "settings": settings_page()}.items():
        files.append(File.generated(config, f"reference/{name}.md", content="\n\n".join(parts)))
    return files


def commands_page() -> Iterator[str]:
    """Yield the paragraphs that give every command's help."""
    yield "# Commands"
    yield "Each text is what `--help` prints. Bad input exits with status 2, and a failure with 1."
    yield from _helps(typer.main.get_command(app), "fedmolar", None)


def settings_page() -> Iterator[str]:
    """Yield the paragraphs that give every setting of a study, and every key of a site's policy."""
    yield "# Settings"
    yield "Change a setting with `--set KEY=VALUE`. These defaults are `paper`'s; other [presets](presets.md) differ."
    yield _table(Settings)
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from (f"## {name}", _purpose(type(field.default)), _table(type(field.default), f"{name}."))
    yield from ("## A site's policy", _purpose(SitePolicy), _table(SitePolicy))


def _helps(command: Any, name: str, parent: Any) -> Iterator[str]:
    context = command.context_class(command, info_name=name, parent=parent, terminal_width=100)
    yield f"## {context.command_path}"
    yield f"```text\n{command.get_help(context)}\n```"
    for child_name, child in sorted(getattr(command, "commands", {}).items()):
        yield from _helps(child, child_name, context)


def _purpose(section: type[BaseModel]) -> str:
    return inspect.cleandoc(section.__doc__).split("\n\n")[0]


def _table(section: type[BaseModel], prefix: str = "") -> str:
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for name, default in section.model_construct().model_dump(mode="json").items():
        field = section.model_fields[name]
        if not isinstance(field.default, BaseModel):
            as_typed = yaml.safe_dump([default], default_flow_style=True, width=200).strip()[1:-1]
            rows.append(
                f"| `{prefix}{name}` | {'unset' if default is None else f'`{as_typed}`'} | {field.description} |"
            )
    return "\n".join(rows)
