#!/bin/sh
# Installs the oracles and the Python linters into the development cache, from PyPI and conda-forge.
# llama-cpp-python compiles for this CPU, which takes about ten minutes the first time.
set -eu
cache=${GGUFKIT_DEV_CACHE:-$HOME/.cache/ggufkit-dev}

conda_environment() {
    prefix=$cache/$1 proof=$cache/$1/bin/$2
    shift 2
    [ -x "$proof" ] && return
    if ! command -v micromamba >/dev/null; then
        echo "The oracles need micromamba, for llama.cpp's tools from conda-forge." >&2
        echo "  try: install it from https://mamba.readthedocs.io" >&2
        exit 1
    fi
    echo "Installing $* into $prefix" >&2
    micromamba create -q -y -p "$prefix" -c conda-forge "$@"
}

[ -x "$cache/venv/bin/pip" ] || python3 -m venv "$cache/venv"
CMAKE_ARGS=-DLLAVA_BUILD=OFF "$cache/venv/bin/pip" install -q -r "$(dirname "$0")/requirements.txt"
conda_environment conda llama-quantize 'llama.cpp=*=cpu*' seaweedfs
conda_environment torch pip python=3.12 pytorch-cpu pip
"$cache/torch/bin/pip" install -q transformers==5.27.1
