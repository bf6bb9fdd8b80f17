#!/bin/sh
# usage: tests/fuzz/run.sh FOLDER TARGET [LIBFUZZER-OPTION...]
#
# Runs FOLDER/fuzz-TARGET from its seeds. What it learns is kept in FOLDER/corpus/TARGET, or in
# $FUZZ_CORPUS; a finding is kept in FOLDER.
set -eu
here=$(dirname "$0")
folder=$1 target=$2
shift 2
corpus=${FUZZ_CORPUS:-$folder/corpus/$target}
mkdir -p "$corpus"
export UBSAN_OPTIONS="${UBSAN_OPTIONS:-print_stacktrace=1}"
words=$here/dictionaries/script.dict
[ "$target" != config ] || words=$here/dictionaries/config.dict

exec "$folder/fuzz-$target" -dict="$words" -max_len=4096 -timeout=30 -print_funcs=0 \
    -artifact_prefix="$folder/$target-" -print_final_stats=1 "$@" "$corpus" "$here/seeds/$target"
