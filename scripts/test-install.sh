#!/bin/sh
# Tests each way to install rootlast: from a fresh clone, from `npm pack`, and from a git URL.
set -eu
source=$(cd "$(dirname "$0")/.." && pwd)
temp_dir=$(mktemp -d)
trap 'rm -rf "$temp_dir"' EXIT
unset ROOTLAST_HOME ROOTLAST_PYTHON ROOTLAST_DEPLOYMENT
export ROOTLAST_CACHE="$temp_dir/cache"
export npm_config_loglevel=error npm_config_prefer_offline=true npm_config_audit=false

# A repository with a snapshot of the working tree, including uncommitted files.
git init --quiet "$temp_dir/origin"
git -C "$source" ls-files -z --cached --others --exclude-standard |
  (cd "$source" && xargs -0 sh -c 'for f; do [ -e "$f" ] && printf "%s\0" "$f"; done; true' sh) |
  tar -C "$source" --null -T - -cf - | tar -C "$temp_dir/origin" -xf -
git -C "$temp_dir/origin" add --all
git -C "$temp_dir/origin" -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false \
  commit --quiet --message "The files under test"

echo "== A fresh clone"
git clone --quiet "$temp_dir/origin" "$temp_dir/clone"
cd "$temp_dir/clone"
npm run --silent demo
npx rootlast verify .rootlast/demo/dataset
test -z "$(git status --porcelain)"
package="$temp_dir/$(npm pack --silent --pack-destination "$temp_dir")"
# The README's next steps, in the same state directory as the demo's run.
npx rootlast init narrowband-baseline my-set
npx rootlast run my-set
npx rootlast show my-set/dataset --png sheet.png >/dev/null
test -s sheet.png

install_and_run() {
  cd "$(mktemp -d "$temp_dir/user-XXXXXX")"
  echo '{ "type": "module" }' >package.json
  npm install "$1"
  node_modules/.bin/rootlast init narrowband-baseline demo
  node_modules/.bin/rootlast run demo
  node_modules/.bin/rootlast verify demo/dataset
}

echo "== From a git URL"
install_and_run "git+file://$temp_dir/origin"

echo "== From npm pack"
install_and_run "$package"

echo "== The typed client"
cat >check.ts <<'END'
import { createClient } from "rootlast";
const client = createClient();
const state: string | undefined = (await client.status("demo"))?.state;
// @ts-expect-error: this is an error only if the types are in the package.
client.noSuchMethod;
await client.close();
if (state !== "published") throw new Error(`The run's state is ${state}; expected published`);
END
node_modules="$temp_dir/clone/node_modules"
"$node_modules/.bin/tsc" --strict --noEmit --module nodenext --typeRoots "$node_modules/@types" --types node check.ts
node check.ts
echo "All installation methods passed."
