#!/bin/sh
# Usage: add-requirements.sh VENV DIRECTORY. Installs the lock DIRECTORY/requirements.txt.
set -eu
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1

# The lock names its staged distributions by relative path.
cd "$2"
"$1/bin/pip" install --quiet --no-deps --requirement requirements.txt
# pip only warns when it replaces a library with a version that the worker cannot use.
"$1/bin/pip" check
