# For scripts that run programs on the mlx5 route. It follows the harness of tests/cli.

# use_nic HOW: forces the route, as test_use_nic has it preferred.
# shellcheck disable=SC2154
use_nic() {
    export WEFT_ROUTE=mlx5 WEFT_NIC=$1,${TEST_NIC:-auto}
    [[ -z ${TEST_NIC-} ]] || return 0
    [[ -e $build/tests/softnic/lib/libmlx5.so.1 ]] || skip "this build has no mlx5 route"
    export LD_LIBRARY_PATH=$build/tests/softnic/lib:${LD_LIBRARY_PATH-} SOFTNIC=pinned_doorbells
}
