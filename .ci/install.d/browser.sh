#!/usr/bin/env bash
# Chromium, for the console's tests. Debian keeps only its current version, so it is not pinned.
set -euo pipefail

if ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-inter
fi
