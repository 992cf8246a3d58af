#!/usr/bin/env bash
# Runs a command beside a throwaway Temporal server on loopback, named in REINS_TEST_TEMPORAL.
# Needs micromamba, unless REINS_TEST_TEMPORAL already names a server.
#
#   scripts/with-postgres.sh scripts/with-temporal.sh npm run test:full
set -euo pipefail

if [ -n "${REINS_TEST_TEMPORAL:-}" ]; then exec "$@"; fi

home=$(mktemp -d)
server=
stop() {
  if [ -n "$server" ]; then kill -KILL "$server" && wait "$server" 2>/dev/null || true; fi
  rm -rf "$home"
}
trap stop EXIT

micromamba create --yes --quiet --prefix "$home/install" --channel conda-forge temporalio-cli >&2
port=$(node -e 'const s = net.createServer().listen(0, "127.0.0.1", () => { console.log(`${s.address().port}`); s.close(); })')
"$home/install/bin/temporal" server start-dev --ip 127.0.0.1 --port "$port" --headless >"$home/log" 2>&1 &
server=$!

for _ in $(seq 120); do
  if "$home/install/bin/temporal" operator namespace describe --namespace default --address "127.0.0.1:$port" >/dev/null 2>&1; then
    REINS_TEST_TEMPORAL="127.0.0.1:$port" "$@"
    exit
  fi
  sleep 0.5
done
cat "$home/log" >&2
echo "Temporal did not start within a minute." >&2
exit 1
