#!/usr/bin/env bash
# Makes, in the folder $1, an environment that runs PyGDA 1.2.1 beside this checkout.
# PyGDA needs PyG's compiled extensions, which conda-forge has built for torch 2.7.
set -euo pipefail
if [ ! -x "$1/bin/python" ]; then
    micromamba create --yes --quiet --prefix "$1" --channel conda-forge python=3.11 \
        'pytorch=2.7.1=cpu*' pytorch_sparse pytorch_scatter pytorch_cluster 'numpy<2' pip
fi
# pyarrow 26 refuses NumPy 1 without declaring it.
"$1/bin/python" -m pip install --quiet pygda==1.2.1 cvxpy 'numpy<2' 'pyarrow<26' pytest hypothesis \
    --editable "$(dirname "$0")/.."
