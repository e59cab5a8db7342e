"""From a file to a configuration that is valid as a whole."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from sandgate.config.clients import own_settings, rename_servers, starts_sandgate_on
from sandgate.config.document import Mistake, default_path, read_document
from sandgate.config.explain import explain
from sandgate.config.root import Config
from sandgate.config.variables import Variables, workspace_of
from sandgate.errors import SetupError


def load_config(path: Path | None) -> Config:
    """With no path: `$SANDGATE_CONFIG`, else ./sandgate.yaml, else the defaults."""
    path = path or default_path()
    if path is None:
        return Config()
    document, is_json = read_document(path)
    mistakes: list[Mistake] = []
    try:
        settings = own_settings(document, is_json)
        settings = Variables(path, document).expand(settings, (), mistakes)
        rename_servers(settings)
        config = Config.model_validate(settings)
    except Mistake as mistake:
        mistakes.append(mistake)
    except ValidationError as invalid:
        unset = {mistake.location for mistake in mistakes}
        mistakes += [explain(Config, e) for e in invalid.errors() if e["loc"] not in unset]
    else:
        config = _anchored(_with_servers_placed(config, path), path.absolute().parent)
        mistakes += [
            Mistake(("tls", key), "is not a file that can be read")
            for key, file in config.tls or ()
            if file and not (file.is_file() and os.access(file, os.R_OK))
        ]
    if mistakes:
        raise SetupError("\n".join(f"{path}: {mistake}" for mistake in mistakes))
    return config


def _with_servers_placed(config: Config, path: Path) -> Config:
    servers = {}
    for name, server in config.servers.items():
        if server.command:
            server = server.model_copy(update={"cwd": server.cwd or Path()})
            server = _anchored(server, workspace_of(path))
        if not starts_sandgate_on(path, server):
            servers[name] = server
    return config.model_copy(update={"servers": servers})


def _anchored(value: Any, folder: Path) -> Any:
    """`value` with every path in it made absolute."""
    if isinstance(value, Path):
        return folder / os.path.expanduser(value)  # noqa: PTH111 (pathlib's raises on `~typo`)
    if isinstance(value, BaseModel):
        given = value.model_fields_set
        return value.model_copy(update={k: _anchored(getattr(value, k), folder) for k in given})
    return value
