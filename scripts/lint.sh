#!/bin/sh
# Runs every check, even after one has failed, so that one run reports every error.
cd "$(dirname "$0")/.."
PATH="$PWD/node_modules/.bin:$PATH"
status=0

run_check() {
  echo "> $*"
  "$@" || status=1
}

run_check prettier --check --log-level warn .
run_check tsc
run_check tsc --project cli/ui/browser
# scripts/import-rules.ts has the allowed imports between directories.
run_check oxlint --type-aware --deny-warnings
run_check knip
run_check node scripts/python.ts -m ruff format --check --config pyproject.toml ..
run_check node scripts/python.ts -m ruff check --config pyproject.toml ..
run_check node scripts/python.ts -m mypy
exit $status
