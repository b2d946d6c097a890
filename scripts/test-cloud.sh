#!/bin/sh
# Usage: npm run test:cloud -- [vitest's arguments]. With none, it runs the whole cloud test.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/node_modules/.bin:$PATH"

node scripts/setup.js
node scripts/install-tools.ts
node scripts/build-functions.ts

# Where the kernel allows it, the tests run in a network namespace with only loopback.
run_offline() {
  if unshare --net ip link set lo up 2>/dev/null; then
    unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
  else
    "$@"
  fi
}

run_offline vitest run --project cloud --exclude '**/live.test.ts' --exclude '**/*.registry.test.ts' "$@"
if [ $# -eq 0 ]; then
  # These tests install packages, so they need the network.
  vitest run --project cloud .registry.test.ts
fi
