#!/usr/bin/env bash
# Serves a small tool-calling model on loopback, for `npm start`, `npm run test:live` and `npm run evidence`.
# Needs Python 3.10 or later, 10 GB of disk and 6 GB of memory. It downloads once.
#
#   scripts/local-model/serve.sh              SmolLM2-1.7B-Instruct
#   scripts/local-model/serve.sh SmolLM3-3B   a better model, and a slower one
#   scripts/local-model/serve.sh MODEL.gguf   any other, with the chat template inside it
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reins
port=${PORT:-8080}
name=${1:-SmolLM2-1.7B-Instruct}
mkdir -p "$cache"

case $name in
  SmolLM2-1.7B-Instruct) template=(--chat-template-file "$here/smollm2.jinja") ;;
  SmolLM3-3B) template=(--chat-template-file "$here/smollm3.jinja") ;;
  *.gguf) template=() model=$name ;;
  *) echo "Name SmolLM2-1.7B-Instruct, SmolLM3-3B or a .gguf file." >&2 && exit 2 ;;
esac
model=${model:-$cache/$name.gguf}
if [ ${#template[@]} -gt 0 ] && [ ! -f "$model" ]; then
  python3 -m venv "$cache/python"
  "$cache/python/bin/pip" install --quiet gguf huggingface_hub ml_dtypes safetensors
  "$cache/python/bin/python" "$here/to_gguf.py" "HuggingFaceTB/$name" "$model.part"
  mv "$model.part" "$model"
fi

# conda-forge's build uses no AVX, so one that is installed already is likely to be faster.
PATH=$PATH:$cache/llama/bin
if ! command -v llama-server >/dev/null; then
  micromamba create --yes --quiet --prefix "$cache/llama" --channel conda-forge 'llama.cpp=*=cpu*'
fi

echo "export REINS_MODEL=compatible/$(basename "$model" .gguf) REINS_BASE_URL=http://127.0.0.1:$port/v1"
slots=${SLOTS:-1}
exec llama-server --model "$model" --jinja ${template[@]+"${template[@]}"} \
  --host 127.0.0.1 --port "$port" --ctx-size $((8192 * slots)) --parallel "$slots" --temp 0 --n-predict 512
