#!/bin/sh
# Runs the suites in tests/python/. An argument picks the cases that have it in their name.
build=$(realpath "${POOLD_BUILD:-build}")
export PYTHONPATH="${POOLD_PYTHON_PATH:-$build/python}" OPENBLAS_NUM_THREADS=1
exec "${PYTHON:-/usr/bin/python3}" -X faulthandler tests/python/support.py "$@"
