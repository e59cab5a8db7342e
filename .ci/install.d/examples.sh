#!/usr/bin/env bash
# grpcurl and the Node example's packages, for the tests of the examples.
set -euo pipefail

prefix=.tools/examples
grpcurl=grpcurl=1.9.3

expected="$grpcurl $(cat examples/node/package.json)"
if [[ $(cat "$prefix/.installed" 2>/dev/null) != "$expected" ]]; then
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$PWD/$prefix" --channel conda-forge "$grpcurl"
  cp examples/node/{package.json,.npmrc} "$prefix"
  npm install --prefix "$prefix" --no-audit --no-fund --loglevel error
  echo "$expected" >"$prefix/.installed"
fi
