#!/usr/bin/env bash
# PostgreSQL, libseccomp and buf.
set -euo pipefail

if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    postgresql libseccomp2 openssl
fi

[[ -x .tools/buf/bin/buf ]] ||
  micromamba create --yes --quiet --prefix "$PWD/.tools/buf" --channel conda-forge buf=1.66.0
