#!/usr/bin/env bash
# Runs a Python script with Agent Control's own packages. Needs micromamba. It installs once.
set -euo pipefail

version=8.4.0
home=${XDG_CACHE_HOME:-$HOME/.cache}/reins/agent-control-$version
if [ ! -f "$home/.complete" ]; then
  micromamba create --yes --quiet --prefix "$home" --channel conda-forge python=3.12 pip >&2 </dev/null
  # The SDK's wheel holds the engine, which applies scopes, selectors and condition trees.
  "$home/bin/python" -m pip install --quiet agent-control-{evaluators,models,sdk}=="$version" >&2 </dev/null
  touch "$home/.complete"
fi
exec "$home/bin/python" "$@"
