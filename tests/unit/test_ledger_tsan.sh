#!/bin/bash
# Runs the ledger's suites under TSan, as tests/model/model.mk builds them.
set -u

# Older runtimes cannot start under the address randomization of newer kernels.
fixed_addresses=(setarch -R)
"${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=()

status=0
for source in tests/unit/test_ledger*.c; do
    TSAN_OPTIONS=halt_on_error=1 "${fixed_addresses[@]}" \
        "${POOLD_BUILD:-build}/tsan/ledger/$(basename "$source" .c)" || status=1
done
exit $status
