/* C11's type-generic names. Include <shmem.h>. */
#ifndef WEFT_SHMEM_GENERIC_H
#define WEFT_SHMEM_GENERIC_H

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define WF_SH_CHOICE(T, N, op) , T: shmem##N##op
#define WF_SH_CTX_CHOICE(T, N, op) , T: shmem_ctx##N##op
/* NOLINTEND(bugprone-macro-parentheses) */

/* The type is that of the first argument, or of the one after a context or a team. */
#define WF_SH_PLAIN(types, op, at, ...) _Generic(*(at) types(WF_SH_CHOICE, op))(at, __VA_ARGS__)
#define WF_SH_ON_CTX(types, op, ctx, at, ...) \
    _Generic(*(at) types(WF_SH_CTX_CHOICE, op))(ctx, at, __VA_ARGS__)
#define WF_SH_ON_TEAM(types, op, team, at, ...) \
    _Generic(*(at) types(WF_SH_CHOICE, op))(team, at, __VA_ARGS__)

/* For a call with so many arguments, or one more, which is a context. */
#define WF_SH_NINTH(a, b, c, d, e, f, g, h, i, ...) i
#define WF_SH_PICK(...) WF_SH_NINTH(__VA_ARGS__, WF_SH_ON_CTX, WF_SH_PLAIN, , )
#define WF_SH_2(types, op, ...) WF_SH_PICK(, , , , , __VA_ARGS__)(types, op, __VA_ARGS__)
#define WF_SH_3(types, op, ...) WF_SH_PICK(, , , , __VA_ARGS__)(types, op, __VA_ARGS__)
#define WF_SH_4(types, op, ...) WF_SH_PICK(, , , __VA_ARGS__)(types, op, __VA_ARGS__)
#define WF_SH_5(types, op, ...) WF_SH_PICK(, , __VA_ARGS__)(types, op, __VA_ARGS__)
#define WF_SH_6(types, op, ...) WF_SH_PICK(, __VA_ARGS__)(types, op, __VA_ARGS__)
#define WF_SH_7(types, op, ...) WF_SH_PICK(__VA_ARGS__)(types, op, __VA_ARGS__)

#define shmem_put(...) WF_SH_4(WF_SH_RMA_BASIC, _put, __VA_ARGS__)
#define shmem_put_nbi(...) WF_SH_4(WF_SH_RMA_BASIC, _put_nbi, __VA_ARGS__)
#define shmem_get(...) WF_SH_4(WF_SH_RMA_BASIC, _get, __VA_ARGS__)
#define shmem_get_nbi(...) WF_SH_4(WF_SH_RMA_BASIC, _get_nbi, __VA_ARGS__)
#define shmem_p(...) WF_SH_3(WF_SH_RMA_BASIC, _p, __VA_ARGS__)
#define shmem_g(...) WF_SH_2(WF_SH_RMA_BASIC, _g, __VA_ARGS__)
#define shmem_iput(...) WF_SH_6(WF_SH_RMA_BASIC, _iput, __VA_ARGS__)
#define shmem_iget(...) WF_SH_6(WF_SH_RMA_BASIC, _iget, __VA_ARGS__)
#define shmem_put_signal(...) WF_SH_7(WF_SH_RMA_BASIC, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) WF_SH_7(WF_SH_RMA_BASIC, _put_signal_nbi, __VA_ARGS__)

#define shmem_atomic_fetch(...) WF_SH_2(WF_SH_EXTENDED_BASIC, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) WF_SH_3(WF_SH_EXTENDED_BASIC, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_set(...) WF_SH_3(WF_SH_EXTENDED_BASIC, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) WF_SH_3(WF_SH_EXTENDED_BASIC, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) WF_SH_4(WF_SH_EXTENDED_BASIC, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) WF_SH_4(WF_SH_AMO_BASIC, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) \
    WF_SH_5(WF_SH_AMO_BASIC, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_inc(...) WF_SH_2(WF_SH_AMO_BASIC, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) WF_SH_2(WF_SH_AMO_BASIC, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) WF_SH_3(WF_SH_AMO_BASIC, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_add(...) WF_SH_3(WF_SH_AMO_BASIC, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) WF_SH_3(WF_SH_AMO_BASIC, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) WF_SH_4(WF_SH_AMO_BASIC, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) WF_SH_3(WF_SH_BITWISE_BASIC, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) WF_SH_3(WF_SH_BITWISE_BASIC, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) \
    WF_SH_4(WF_SH_BITWISE_BASIC, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) WF_SH_3(WF_SH_BITWISE_BASIC, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) WF_SH_3(WF_SH_BITWISE_BASIC, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) \
    WF_SH_4(WF_SH_BITWISE_BASIC, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) WF_SH_3(WF_SH_BITWISE_BASIC, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) WF_SH_3(WF_SH_BITWISE_BASIC, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) \
    WF_SH_4(WF_SH_BITWISE_BASIC, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) \
    WF_SH_PLAIN(WF_SH_WAIT_BASIC, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) \
    WF_SH_PLAIN(WF_SH_WAIT_BASIC, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) \
    WF_SH_PLAIN(WF_SH_WAIT_BASIC, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _test, __VA_ARGS__)
#define shmem_test_all(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _test_all, __VA_ARGS__)
#define shmem_test_any(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _test_any, __VA_ARGS__)
#define shmem_test_some(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) WF_SH_PLAIN(WF_SH_WAIT_BASIC, _test_some_vector, __VA_ARGS__)

#define shmem_broadcast(...) WF_SH_ON_TEAM(WF_SH_RMA_BASIC, _broadcast, __VA_ARGS__)
#define shmem_collect(...) WF_SH_ON_TEAM(WF_SH_RMA_BASIC, _collect, __VA_ARGS__)
#define shmem_fcollect(...) WF_SH_ON_TEAM(WF_SH_RMA_BASIC, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) WF_SH_ON_TEAM(WF_SH_RMA_BASIC, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) WF_SH_ON_TEAM(WF_SH_RMA_BASIC, _alltoalls, __VA_ARGS__)
#define shmem_and_reduce(...) WF_SH_ON_TEAM(WF_SH_BIT_REDUCE_BASIC, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) WF_SH_ON_TEAM(WF_SH_BIT_REDUCE_BASIC, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) WF_SH_ON_TEAM(WF_SH_BIT_REDUCE_BASIC, _xor_reduce, __VA_ARGS__)
#define shmem_max_reduce(...) WF_SH_ON_TEAM(WF_SH_RMA_BASIC, _max_reduce, __VA_ARGS__)
#define shmem_min_reduce(...) WF_SH_ON_TEAM(WF_SH_RMA_BASIC, _min_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) WF_SH_ON_TEAM(WF_SH_SUM_BASIC, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) WF_SH_ON_TEAM(WF_SH_SUM_BASIC, _prod_reduce, __VA_ARGS__)
/* Of a team, or of an active set. */
#define shmem_sync(...) \
    WF_SH_NINTH(, , , , __VA_ARGS__, shmem_sync, , , shmem_team_sync, )(__VA_ARGS__)

/* Deprecated. */
#define shmem_fetch(...) WF_SH_PLAIN(WF_SH_EXTENDED_BASIC, _fetch, __VA_ARGS__)
#define shmem_set(...) WF_SH_PLAIN(WF_SH_EXTENDED_BASIC, _set, __VA_ARGS__)
#define shmem_swap(...) WF_SH_PLAIN(WF_SH_EXTENDED_BASIC, _swap, __VA_ARGS__)
#define shmem_cswap(...) WF_SH_PLAIN(WF_SH_AMO_BASIC, _cswap, __VA_ARGS__)
#define shmem_finc(...) WF_SH_PLAIN(WF_SH_AMO_BASIC, _finc, __VA_ARGS__)
#define shmem_inc(...) WF_SH_PLAIN(WF_SH_AMO_BASIC, _inc, __VA_ARGS__)
#define shmem_fadd(...) WF_SH_PLAIN(WF_SH_AMO_BASIC, _fadd, __VA_ARGS__)
#define shmem_add(...) WF_SH_PLAIN(WF_SH_AMO_BASIC, _add, __VA_ARGS__)
#define shmem_wait(...) WF_SH_PLAIN(WF_SH_OLD_INTEGER, _wait, __VA_ARGS__)
/* clang-format on */

#endif
