#!/usr/bin/env bash
# Serves a small tool-calling model on loopback, for `npm start` and `npm run test:live`.
# Needs micromamba, Python 3.10 or later, 8 GB of disk and 4 GB of memory. It downloads once.
#
#   scripts/local-model/serve.sh              SmolLM2-1.7B-Instruct
#   scripts/local-model/serve.sh MODEL.gguf   any other model, with the chat template inside it
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reins
port=${PORT:-8080}
mkdir -p "$cache"

if [ ! -x "$cache/llama/bin/llama-server" ]; then
  micromamba create --yes --quiet --prefix "$cache/llama" --channel conda-forge 'llama.cpp=*=cpu*'
fi

if [ $# -gt 0 ]; then
  model=$1
  template=()
else
  model=$cache/SmolLM2-1.7B-Instruct.gguf
  template=(--chat-template-file "$here/tools.jinja")
  if [ ! -f "$model" ]; then
    python3 -m venv "$cache/python"
    "$cache/python/bin/pip" install --quiet gguf huggingface_hub ml_dtypes safetensors
    "$cache/python/bin/python" "$here/to_gguf.py" HuggingFaceTB/SmolLM2-1.7B-Instruct "$model.part"
    mv "$model.part" "$model"
  fi
fi

echo "export REINS_MODEL=compatible/$(basename "$model" .gguf) REINS_BASE_URL=http://127.0.0.1:$port/v1"
exec "$cache/llama/bin/llama-server" --model "$model" --jinja ${template[@]+"${template[@]}"} \
  --host 127.0.0.1 --port "$port" --ctx-size 8192 --parallel 1 --temp 0 --n-predict 512
