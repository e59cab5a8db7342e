#!/usr/bin/env bash
# The products that benchmarks/ compares with, each in an environment of its own.
set -euo pipefail

install() {
  local prefix=.tools/peers/$1
  shift
  [[ $(cat "$prefix/.installed" 2>/dev/null) == "$*" ]] && return
  # The interpreter that Sandgate runs on, since builds of Python differ in speed.
  "${VENV:-.venv}/bin/python" -m venv --clear "$prefix"
  "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
  echo "$*" >"$prefix/.installed"
}

install fastmcp 'fastmcp[code-mode]==4.2.12' pydantic-monty==1.7.0 mcp==2.4.1
install monty pydantic-monty==1.7.0 mcp==2.4.1
