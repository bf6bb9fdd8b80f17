#!/bin/sh
# Runs the DataLoader's cases, where there is torch. An argument picks those with it in their name.
build=$(realpath "${POOLD_BUILD:-build}")
python=${TORCH_PYTHON:-${PYTHON:-/usr/bin/python3}}
if ! "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))'; then
    echo "[ RUN      ] DataLoader"
    echo "[  SKIPPED ] DataLoader: there is no torch; Debian's is python3-torch"
    exit 0
fi
# The socket is one that nobody serves, so that no daemon of this machine is found.
export PYTHONPATH="$build/python:tests/python" POOLD_SOCKET="$build/no-daemon" OMP_NUM_THREADS=1
exec "$python" -X faulthandler tests/python/loader/test_loader.py "$@"
