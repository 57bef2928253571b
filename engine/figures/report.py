"""Reports as single HTML files that need no network. Each is a template that extends `templates/base.html`."""

import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from engine import __version__


def render_report(template: str, *, title: str, methods: str, libraries: Sequence[str] = (), **content: Any) -> str:
    """The page, ending in its `methods` paragraph and the versions of Nanoloupe and of `libraries`. Text is escaped."""
    import jinja2  # only a report needs it, and pages import this module

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    versions = [f"Nanoloupe {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in libraries]
    return environment.get_template(template).render(
        title=title, methods=methods, versions=", ".join(versions), **content
    )
