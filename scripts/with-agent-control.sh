#!/usr/bin/env bash
# Runs Python with Agent Control's own SDK or, after --server, its server. Needs micromamba. It installs once.
set -euo pipefail

version=8.4.0
# The SDK's wheel holds the engine, which applies scopes, selectors and condition trees.
name=agent-control
packages=(agent-control-{evaluators,models,sdk}=="$version")
if [ "${1:-}" = --server ]; then
  shift
  name=agent-control-server
  packages=(agent-control-{evaluators,server[binary]}=="$version")
fi
home=${XDG_CACHE_HOME:-$HOME/.cache}/reins/$name-$version
if [ ! -f "$home/.complete" ]; then
  micromamba create --yes --quiet --prefix "$home" --channel conda-forge python=3.12 pip >&2 </dev/null
  "$home/bin/python" -m pip install --quiet "${packages[@]}" >&2 </dev/null
  touch "$home/.complete"
fi
exec "$home/bin/python" "$@"
