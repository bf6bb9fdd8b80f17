#!/bin/sh
# Runs the Python suites with ASan in the extension. Python has none, so its runtime is loaded first.
export POOLD_BUILD="${POOLD_BUILD:-build}/asan"
runtime=$(ldd "$POOLD_BUILD/python/poolclient/_core.abi3.so" | awk '/lib(a|ub)san/ { print $3 }' | xargs)
if [ -z "$runtime" ]; then
    printf '[ RUN      ] %s\n[  SKIPPED ] %s\n' python_asan "python_asan: it needs gcc's libasan"
    exit 0
fi
# Python does not free all that it has at its end. Some children are meant to end by SIGSEGV.
export ASAN_OPTIONS="${ASAN_OPTIONS:-}:detect_leaks=0:handle_segv=0"
export PYTHONMALLOC=malloc LD_PRELOAD="$runtime"
exec tests/python/test_python.sh "$@"
