#!/usr/bin/env bash
# Helm, Compose and Prometheus, for the tests of the chart, the Compose file and the alerts.
set -euo pipefail

prefix=.tools/deploy
packages=(kubernetes-helm=4.2.0 docker-compose=5.5.1)

if ! command -v prometheus >/dev/null || ! command -v promtool >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends prometheus
fi

if [[ $(cat "$prefix/.installed" 2>/dev/null) != "${packages[*]}" ]]; then
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$PWD/$prefix" --channel conda-forge "${packages[@]}"
  echo "${packages[*]}" >"$prefix/.installed"
fi
