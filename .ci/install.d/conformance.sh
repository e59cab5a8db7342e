#!/usr/bin/env bash
# The MCP conformance suite.
set -euo pipefail

prefix=.tools/conformance
# Only the alpha knows the 2026-07-28 protocol.
packages=(@modelcontextprotocol/conformance@0.2.0-alpha.12)

if [[ $(cat "$prefix/.installed" 2>/dev/null) != "${packages[*]}" ]]; then
  mkdir -p "$prefix"
  npm install --prefix "$prefix" --no-package-lock --no-audit --no-fund --loglevel=error "${packages[@]}"
  echo "${packages[*]}" >"$prefix/.installed"
fi
