#!/bin/sh
# Installs the public MCP servers that tests/servers/test_public_servers.py talks to.
set -eu

target=.tools/mcp-servers
node_version=2026.8.31
python_version=2026.10.19
stamp="$target/installed-$node_version-$python_version"
[ -e "$stamp" ] && exit 0

mkdir -p "$target"
npm install --prefix "$target" --silent --no-audit --no-fund --no-package-lock --ignore-scripts \
  "@modelcontextprotocol/server-everything@$node_version" \
  "@modelcontextprotocol/server-filesystem@$node_version" \
  "@modelcontextprotocol/server-memory@$node_version"
"${VENV:-.venv}/bin/python" -m venv --clear "$target/python"
# GitPython 3.3 requires Git 2.52, which is newer than Debian's.
"$target/python/bin/pip" install --quiet --disable-pip-version-check \
  "mcp-server-git==$python_version" "mcp-server-time==$python_version" "mcp==2.4.1" \
  "gitpython<3.3"
touch "$stamp"
