#!/bin/bash
# Cuts the network between hosts at random moments, and heals it later.
source "$(dirname "$0")/../namespaces/namespaces.bash"
unset "${!WEFT_@}"
if ! nft 'add table ip soak; add chain ip soak in { type filter hook input priority 0; }' 2>/dev/null; then
    echo "skip partitions: there is no nft, or the kernel has no nftables; run make deps"
    exit 0
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
lanes=${SOAK_AT_ONCE:-4}
lay_out $((6 * lanes)) 10.1.0.
for ((host = 0; host < hosts; host++)); do
    nft list table ip soak | on "$host" nft -f - || fail "not ok partitions: nft failed"
done
"$build/tests/soak/soak" partitions "${SOAK_COUNT:-4}" "${SOAK_SEED:-1}" "$lanes" "$build"
