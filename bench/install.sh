#!/usr/bin/env bash
# Install the peers, and hookhost from this checkout, into a work folder: install.sh WORK
# Needs uv, npm and micromamba (run.py also needs iproute2). Each Python peer gets its own environment, so
# that none pays for another's plugins, with bytecode compiled ahead of time.
set -euo pipefail
WORK=${1:-${PEERS_WORK:?give a work folder}}
PROJECT=$(realpath "$(dirname "$0")/..")
mkdir -p "$WORK" && cd "$WORK" && WORK=$PWD

# conda-forge's CPython is built with PGO and LTO; a stock pyenv build is not.
[ -x rt/bin/node ] || micromamba create -q -y -p "$WORK/rt" -c conda-forge nodejs=26 python=3.15
PYTHON=${PEERS_PYTHON:-$WORK/rt/bin/python}

pyenv_with() {
    local name=$1; shift
    uv venv -q --allow-existing --python "$PYTHON" "venv-$name"
    uv pip install -q --compile-bytecode --python "venv-$name/bin/python" "$@"
}
node_with() {
    local name=$1; shift
    mkdir -p "node-$name"
    echo '{"private": true, "type": "module"}' > "node-$name/package.json"
    (cd "node-$name" && PATH="$WORK/rt/bin:$PATH" npm install --silent --no-audit --no-fund --ignore-scripts "$@")
}

(node_with pi @earendil-works/pi-coding-agent; node_with mastra @mastra/core @ai-sdk/anthropic zod) &
node_job=$!
pyenv_with anthropic anthropic
pyenv_with claude claude-agent-sdk
pyenv_with openai openai-agents
pyenv_with pydantic 'pydantic-ai-slim[anthropic]'
pyenv_with litellm litellm
pyenv_with hookhost --reinstall-package hookhost "$PROJECT"
rt/bin/python -m compileall -q rt/lib/python3.?? -x 'site-packages|/test/'
wait "$node_job"
