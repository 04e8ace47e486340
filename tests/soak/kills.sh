#!/bin/bash
# Kills and stops ranks at random moments. Rounds sleep through deadlines, so several run at once.
set -u
build=${1:?usage: $0 BUILD_DIR}
unset "${!WEFT_@}"
ulimit -c 0
exec "$build/tests/soak/soak" kills "${SOAK_COUNT:-40}" "${SOAK_SEED:-1}" "${SOAK_AT_ONCE:-4}" "$build"
