/* Every OpenSHMEM function, as WF_SH_CALL(result, name, parameters...). <shmem.h> and <pshmem.h>
 * each include this once. */

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#ifndef WEFT_SHMEM_CALLS_H
#define WEFT_SHMEM_CALLS_H

/* With a context and without. */
#define WF_SH_BOTH(result, name, ...) \
    WF_SH_CALL(result, shmem##name, __VA_ARGS__) \
    WF_SH_CALL(result, shmem_ctx##name, shmem_ctx_t ctx, __VA_ARGS__)
#define WF_SH_ACTIVE_SET int PE_start, int logPE_stride, int PE_size

#define WF_SH_BLOCKS(T, put, get) \
    WF_SH_BOTH(void, put, T *dest, const T *source, size_t nelems, int pe) \
    WF_SH_BOTH(void, put##_nbi, T *dest, const T *source, size_t nelems, int pe) \
    WF_SH_BOTH(void, get, T *dest, const T *source, size_t nelems, int pe) \
    WF_SH_BOTH(void, get##_nbi, T *dest, const T *source, size_t nelems, int pe) \
    WF_SH_BOTH(void, put##_signal, T *dest, const T *source, size_t nelems, uint64_t *sig_addr, \
               uint64_t signal, int sig_op, int pe) \
    WF_SH_BOTH(void, put##_signal_nbi, T *dest, const T *source, size_t nelems, \
               uint64_t *sig_addr, uint64_t signal, int sig_op, int pe)
#define WF_SH_STRIDES(T, iput, iget) \
    WF_SH_BOTH(void, iput, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, \
               int pe) \
    WF_SH_BOTH(void, iget, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, \
               int pe)
#define WF_SH_TYPED_MOVES(T, N, unused) \
    WF_SH_BLOCKS(T, N##_put, N##_get) \
    WF_SH_STRIDES(T, N##_iput, N##_iget) \
    WF_SH_BOTH(void, N##_p, T *dest, T value, int pe) \
    WF_SH_BOTH(T, N##_g, const T *source, int pe)
#define WF_SH_SIZED_MOVES(bits) \
    WF_SH_BLOCKS(void, _put##bits, _get##bits) \
    WF_SH_STRIDES(void, _iput##bits, _iget##bits)

#define WF_SH_EXTENDED_ATOMICS(T, N, unused) \
    WF_SH_BOTH(T, N##_atomic_fetch, const T *source, int pe) \
    WF_SH_BOTH(void, N##_atomic_fetch_nbi, T *fetch, const T *source, int pe) \
    WF_SH_BOTH(void, N##_atomic_set, T *dest, T value, int pe) \
    WF_SH_BOTH(T, N##_atomic_swap, T *dest, T value, int pe) \
    WF_SH_BOTH(void, N##_atomic_swap_nbi, T *fetch, T *dest, T value, int pe)
#define WF_SH_UPDATES(T, N, op) \
    WF_SH_BOTH(void, N##_atomic##op, T *dest, T value, int pe) \
    WF_SH_BOTH(T, N##_atomic_fetch##op, T *dest, T value, int pe) \
    WF_SH_BOTH(void, N##_atomic_fetch##op##_nbi, T *fetch, T *dest, T value, int pe)
#define WF_SH_STANDARD_ATOMICS(T, N, unused) \
    WF_SH_BOTH(void, N##_atomic_inc, T *dest, int pe) \
    WF_SH_BOTH(T, N##_atomic_fetch_inc, T *dest, int pe) \
    WF_SH_BOTH(void, N##_atomic_fetch_inc_nbi, T *fetch, T *dest, int pe) \
    WF_SH_BOTH(T, N##_atomic_compare_swap, T *dest, T cond, T value, int pe) \
    WF_SH_BOTH(void, N##_atomic_compare_swap_nbi, T *fetch, T *dest, T cond, T value, int pe)

#define WF_SH_SET_WAITS(T, name, all, vector, values) \
    WF_SH_CALL(all, name##_all##vector, T *ivars, size_t nelems, const int *status, int cmp, \
               values) \
    WF_SH_CALL(size_t, name##_any##vector, T *ivars, size_t nelems, const int *status, int cmp, \
               values) \
    WF_SH_CALL(size_t, name##_some##vector, T *ivars, size_t nelems, size_t *indices, \
               const int *status, int cmp, values)
#define WF_SH_WAITS(T, N, unused) \
    WF_SH_CALL(void, shmem##N##_wait_until, T *ivar, int cmp, T cmp_value) \
    WF_SH_CALL(int, shmem##N##_test, T *ivar, int cmp, T cmp_value) \
    WF_SH_SET_WAITS(T, shmem##N##_wait_until, void, , T cmp_value) \
    WF_SH_SET_WAITS(T, shmem##N##_wait_until, void, _vector, T *cmp_values) \
    WF_SH_SET_WAITS(T, shmem##N##_test, int, , T cmp_value) \
    WF_SH_SET_WAITS(T, shmem##N##_test, int, _vector, T *cmp_values)

#define WF_SH_EXCHANGES(T, N, mem) \
    WF_SH_CALL(int, shmem##N##_broadcast##mem, shmem_team_t team, T *dest, const T *source, \
               size_t nelems, int PE_root) \
    WF_SH_CALL(int, shmem##N##_collect##mem, shmem_team_t team, T *dest, const T *source, \
               size_t nelems) \
    WF_SH_CALL(int, shmem##N##_fcollect##mem, shmem_team_t team, T *dest, const T *source, \
               size_t nelems) \
    WF_SH_CALL(int, shmem##N##_alltoall##mem, shmem_team_t team, T *dest, const T *source, \
               size_t nelems) \
    WF_SH_CALL(int, shmem##N##_alltoalls##mem, shmem_team_t team, T *dest, const T *source, \
               ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
#define WF_SH_REDUCTION(T, N, op) \
    WF_SH_CALL(int, shmem##N##op##_reduce, shmem_team_t team, T *dest, const T *source, \
               size_t nreduce)

#define WF_SH_OLD_EXTENDED_ATOMICS(T, N, unused) \
    WF_SH_CALL(T, shmem##N##_fetch, const T *source, int pe) \
    WF_SH_CALL(void, shmem##N##_set, T *dest, T value, int pe) \
    WF_SH_CALL(T, shmem##N##_swap, T *dest, T value, int pe)
#define WF_SH_OLD_ATOMICS(T, N, unused) \
    WF_SH_CALL(T, shmem##N##_cswap, T *dest, T cond, T value, int pe) \
    WF_SH_CALL(T, shmem##N##_finc, T *dest, int pe) \
    WF_SH_CALL(void, shmem##N##_inc, T *dest, int pe) \
    WF_SH_CALL(T, shmem##N##_fadd, T *dest, T value, int pe) \
    WF_SH_CALL(void, shmem##N##_add, T *dest, T value, int pe)
#define WF_SH_OLD_WAIT(T, N, unused) WF_SH_CALL(void, shmem##N##_wait, T *ivar, T cmp_value)
#define WF_SH_OLD_EXCHANGES(bits) \
    WF_SH_CALL(void, shmem_broadcast##bits, void *dest, const void *source, size_t nelems, \
               int PE_root, WF_SH_ACTIVE_SET, long *pSync) \
    WF_SH_CALL(void, shmem_collect##bits, void *dest, const void *source, size_t nelems, \
               WF_SH_ACTIVE_SET, long *pSync) \
    WF_SH_CALL(void, shmem_fcollect##bits, void *dest, const void *source, size_t nelems, \
               WF_SH_ACTIVE_SET, long *pSync) \
    WF_SH_CALL(void, shmem_alltoall##bits, void *dest, const void *source, size_t nelems, \
               WF_SH_ACTIVE_SET, long *pSync) \
    WF_SH_CALL(void, shmem_alltoalls##bits, void *dest, const void *source, ptrdiff_t dst, \
               ptrdiff_t sst, size_t nelems, WF_SH_ACTIVE_SET, long *pSync)
#define WF_SH_OLD_REDUCTION(T, N, op) \
    WF_SH_CALL(void, shmem##N##op##_to_all, T *dest, const T *source, int nreduce, \
               WF_SH_ACTIVE_SET, T *pWrk, long *pSync)

#endif

/* Set-up and queries. */
WF_SH_CALL(void, shmem_init, void)
WF_SH_CALL(int, shmem_init_thread, int requested, int *provided)
WF_SH_CALL(void, shmem_query_thread, int *provided)
WF_SH_CALL(void, shmem_finalize, void)
WF_SH_CALL(WF_SH_NO_RETURN void, shmem_global_exit, int status)
WF_SH_CALL(int, shmem_my_pe, void)
WF_SH_CALL(int, shmem_n_pes, void)
WF_SH_CALL(int, shmem_pe_accessible, int pe)
WF_SH_CALL(int, shmem_addr_accessible, const void *addr, int pe)
WF_SH_CALL(void *, shmem_ptr, const void *dest, int pe)
WF_SH_CALL(void *, shmem_team_ptr, shmem_team_t team, const void *dest, int pe) /* from 1.6 */
WF_SH_CALL(void, shmem_info_get_version, int *major, int *minor)
WF_SH_CALL(void, shmem_info_get_name, char *name)
WF_SH_CALL(void, shmem_pcontrol, int level, ...)

/* The symmetric heap. */
WF_SH_CALL(void *, shmem_malloc, size_t size)
WF_SH_CALL(void *, shmem_malloc_with_hints, size_t size, long hints)
WF_SH_CALL(void *, shmem_calloc, size_t count, size_t size)
WF_SH_CALL(void *, shmem_align, size_t alignment, size_t size)
WF_SH_CALL(void *, shmem_realloc, void *ptr, size_t size)
WF_SH_CALL(void, shmem_free, void *ptr)

/* Teams and contexts. */
WF_SH_CALL(int, shmem_team_my_pe, shmem_team_t team)
WF_SH_CALL(int, shmem_team_n_pes, shmem_team_t team)
WF_SH_CALL(int, shmem_team_get_config, shmem_team_t team, long config_mask,
           shmem_team_config_t *config)
WF_SH_CALL(int, shmem_team_translate_pe, shmem_team_t src_team, int src_pe, shmem_team_t dest_team)
WF_SH_CALL(int, shmem_team_split_strided, shmem_team_t parent_team, int start, int stride, int size,
           const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)
WF_SH_CALL(int, shmem_team_split_2d, shmem_team_t parent_team, int xrange,
           const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team,
           const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)
WF_SH_CALL(void, shmem_team_destroy, shmem_team_t team)
WF_SH_CALL(int, shmem_ctx_create, long options, shmem_ctx_t *ctx)
WF_SH_CALL(int, shmem_team_create_ctx, shmem_team_t team, long options, shmem_ctx_t *ctx)
WF_SH_CALL(void, shmem_ctx_destroy, shmem_ctx_t ctx)
WF_SH_CALL(int, shmem_ctx_get_team, shmem_ctx_t ctx, shmem_team_t *team)

/* Puts and gets, and their order. */
WF_SH_RMA(WF_SH_TYPED_MOVES, )
WF_SH_WIDTHS(WF_SH_SIZED_MOVES)
WF_SH_BLOCKS(void, _putmem, _getmem)
WF_SH_CALL(void, shmem_fence, void)
WF_SH_CALL(void, shmem_ctx_fence, shmem_ctx_t ctx)
WF_SH_CALL(void, shmem_quiet, void)
WF_SH_CALL(void, shmem_ctx_quiet, shmem_ctx_t ctx)

/* Atomics and locks. */
WF_SH_EXTENDED(WF_SH_EXTENDED_ATOMICS, )
WF_SH_AMO(WF_SH_STANDARD_ATOMICS, )
WF_SH_AMO(WF_SH_UPDATES, _add)
WF_SH_BITWISE(WF_SH_UPDATES, _and)
WF_SH_BITWISE(WF_SH_UPDATES, _or)
WF_SH_BITWISE(WF_SH_UPDATES, _xor)
WF_SH_CALL(void, shmem_set_lock, long *lock)
WF_SH_CALL(int, shmem_test_lock, long *lock)
WF_SH_CALL(void, shmem_clear_lock, long *lock)

/* Waits and tests. */
WF_SH_WAIT(WF_SH_WAITS, )
WF_SH_CALL(uint64_t, shmem_signal_fetch, const uint64_t *sig_addr)
WF_SH_CALL(uint64_t, shmem_signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value)

/* Collectives. */
WF_SH_CALL(void, shmem_barrier_all, void)
WF_SH_CALL(void, shmem_sync_all, void)
WF_SH_CALL(int, shmem_team_sync, shmem_team_t team)
WF_SH_RMA(WF_SH_EXCHANGES, )
WF_SH_EXCHANGES(void, , mem)
WF_SH_BIT_REDUCE(WF_SH_REDUCTION, _and)
WF_SH_BIT_REDUCE(WF_SH_REDUCTION, _or)
WF_SH_BIT_REDUCE(WF_SH_REDUCTION, _xor)
WF_SH_RMA(WF_SH_REDUCTION, _max)
WF_SH_RMA(WF_SH_REDUCTION, _min)
WF_SH_RMA(WF_SH_REDUCTION, _sum)
WF_SH_RMA(WF_SH_REDUCTION, _prod)
WF_SH_COMPLEX(WF_SH_REDUCTION, _sum)
WF_SH_COMPLEX(WF_SH_REDUCTION, _prod)

/* Deprecated. The atomics have more types than 1.5 asks for, as in other libraries. */
WF_SH_CALL(void, start_pes, int npes)
WF_SH_CALL(int, _my_pe, void)
WF_SH_CALL(int, _num_pes, void)
WF_SH_CALL(void *, shmalloc, size_t size)
WF_SH_CALL(void *, shmemalign, size_t alignment, size_t size)
WF_SH_CALL(void *, shrealloc, void *ptr, size_t size)
WF_SH_CALL(void, shfree, void *ptr)
WF_SH_EXTENDED(WF_SH_OLD_EXTENDED_ATOMICS, )
WF_SH_AMO(WF_SH_OLD_ATOMICS, )
WF_SH_CALL(long, shmem_swap, long *dest, long value, int pe)
WF_SH_OLD_INTEGER(WF_SH_OLD_WAIT, )
WF_SH_CALL(void, shmem_wait, long *ivar, long cmp_value)
WF_SH_CALL(void, shmem_wait_until, long *ivar, int cmp, long cmp_value)
WF_SH_CALL(void, shmem_barrier, WF_SH_ACTIVE_SET, long *pSync)
WF_SH_CALL(void, shmem_sync, WF_SH_ACTIVE_SET, long *pSync)
WF_SH_OLD_WIDTHS(WF_SH_OLD_EXCHANGES)
WF_SH_OLD_INTEGER(WF_SH_OLD_REDUCTION, _and)
WF_SH_OLD_INTEGER(WF_SH_OLD_REDUCTION, _or)
WF_SH_OLD_INTEGER(WF_SH_OLD_REDUCTION, _xor)
WF_SH_OLD_REAL(WF_SH_OLD_REDUCTION, _max)
WF_SH_OLD_REAL(WF_SH_OLD_REDUCTION, _min)
WF_SH_OLD_REAL(WF_SH_OLD_REDUCTION, _sum)
WF_SH_OLD_REAL(WF_SH_OLD_REDUCTION, _prod)
WF_SH_COMPLEX(WF_SH_OLD_REDUCTION, _sum)
WF_SH_COMPLEX(WF_SH_OLD_REDUCTION, _prod)

/* These do nothing. Version 1.5 has dropped them, but old programs have not. */
WF_SH_CALL(void, shmem_clear_cache_inv, void)
WF_SH_CALL(void, shmem_set_cache_inv, void)
WF_SH_CALL(void, shmem_udcflush, void)
WF_SH_CALL(void, shmem_clear_cache_line_inv, void *dest)
WF_SH_CALL(void, shmem_set_cache_line_inv, void *dest)
WF_SH_CALL(void, shmem_udcflush_line, void *dest)
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */
