"""Takes the files of Claude Desktop, Claude Code, Cursor and VS Code as they are."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from sandgate.config.document import Mistake
from sandgate.config.explain import closest, keys_at
from sandgate.config.root import RESERVED_SERVERS, Config
from sandgate.config.servers import ServerConfig

# Not structlog: this runs before logs are configured, when structlog would write to stdout.
log = logging.getLogger(__name__)

CLIENT_KEYS = {"$schema", "inputs", "globalShortcut", "preferences", "projects", "theme"}


def own_settings(document: dict[str, Any], is_json: bool) -> dict[str, Any]:
    """The part of a file that is for Sandgate, with its servers under `mcpServers`."""
    settings = {key: value for key, value in document.items() if value is not None}
    if isinstance(nested := settings.get("mcp"), dict) and "servers" in nested:
        settings |= settings.pop("mcp")  # VS Code's settings.json
    if "servers" in settings:
        if "mcpServers" in settings:
            raise Mistake(("servers",), "means the same as `mcpServers`; keep one of the two")
        settings["mcpServers"] = settings.pop("servers")
    sandbox = settings.get("sandbox")
    if isinstance(sandbox, dict) and sandbox.keys() <= {"filesystem", "network"}:
        del settings["sandbox"]  # VS Code's, which is about servers

    foreign = [key for key in settings if key in CLIENT_KEYS or key.startswith("x-")]
    if is_json:
        # Clients add keys with every release, so there can be no full list of them.
        unknown = [k for k in settings if k not in foreign and not _meant_for_us(k, settings[k])]
        if unknown:
            log.warning("ignoring keys that are not Sandgate's: %s", ", ".join(map(repr, unknown)))
        foreign += unknown
    settings = {key: value for key, value in settings.items() if key not in foreign}

    if isinstance(servers := settings.get("mcpServers"), dict):
        settings["mcpServers"] = {
            name: entry
            for name, entry in servers.items()
            if not (isinstance(entry, dict) and entry.get("disabled") is True)
        }
    return settings


def _meant_for_us(key: str, value: Any) -> bool:
    """Whether it is ours, or one of ours that is misspelt or out of place."""
    entry = value[0] if isinstance(value, list) and value else value
    return bool(
        closest(key, keys_at(Config, ()))
        or any(key in keys_at(Config, (section,)) for section in ("limits", "tenant_limits"))
        or (isinstance(entry, dict) and entry.keys() & {"command", "url", "action", "token"})
    )


def starts_sandgate_on(path: Path, server: ServerConfig) -> bool:
    """A client's file may hold Sandgate's own entry, which would start itself without end."""
    words = "\n".join([server.command or "", *server.args])
    if not re.search(r"(?m)(^|/)sandgate([@=\[].*)?\nmcp$", words):
        return False
    named = re.search(r"(?m)^(?:--config[=\n]|-c\n)(.*)", words)
    file = named[1] if named else server.env.get("SANDGATE_CONFIG") or "sandgate.yaml"
    return (Path(server.cwd or "") / os.path.expanduser(file)).resolve() == path.resolve()  # noqa: PTH111


def rename_servers(settings: dict[str, Any]) -> None:
    """A wire name is `server.tool`, so a server's own name has no dot, and a few are taken."""
    servers = settings.get("mcpServers")
    if not isinstance(servers, dict):
        return
    for name in [name for name in servers if "." in name or name in RESERVED_SERVERS]:
        new_name = name.replace(".", "_") if "." in name else f"{name}_server"
        if new_name in servers:
            raise Mistake(("mcpServers", name), f"would be called `{new_name}`; rename one of them")
        # A rule that still used the old name would match nothing, and so deny nothing.
        for index, pattern in _tool_patterns(settings.get("policy")):
            if pattern.startswith(f"{name}.") or ("." in name and name in pattern):
                raise Mistake(
                    ("policy", index, "tool"),
                    f"the server `{name}` is called `{new_name}` here; "
                    "use that name, or rename the server",
                )
        servers[new_name] = servers.pop(name)
        log.warning("the server %r is called %r here", name, new_name)


def _tool_patterns(policy: Any) -> list[tuple[int, str]]:
    rules = policy if isinstance(policy, list) else []
    return [
        (index, str(pattern))
        for index, rule in enumerate(rules)
        if isinstance(rule, dict) and (tool := rule.get("tool"))
        for pattern in (tool if isinstance(tool, list) else [tool])
    ]
