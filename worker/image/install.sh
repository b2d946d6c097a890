#!/bin/sh
# Usage: install.sh VENV. Creates the image's Python environment: the worker and its locked libraries.
set -eu
worker=$(cd "$(dirname "$0")/.." && pwd)
venv=$1
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1

python3 -m venv "$venv"
set --
for lock in base gcs inference parquet; do
  set -- "$@" --requirement "$worker/requirements/$lock.txt"
done
"$venv/bin/pip" install --quiet --no-deps --require-hashes "$@"
"$venv/bin/pip" install --quiet --no-deps "$worker"
"$venv/bin/pip" check
