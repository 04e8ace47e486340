/* Before 1.4 these calls took volatile pointers, which C++ does not convert. Include <shmem.h>. */
#ifndef WEFT_SHMEM_VOLATILE_H
#define WEFT_SHMEM_VOLATILE_H

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define WF_SH_VOLATILE(result, name, T, arguments, ...) \
    inline result name(volatile T *at, __VA_ARGS__) { return name arguments; }
#define WF_SH_VOLATILE_WAIT(T, N, unused) \
    WF_SH_VOLATILE(void, shmem##N##_wait, T, (const_cast<T *>(at), value), T value) \
    WF_SH_VOLATILE(void, shmem##N##_wait_until, T, (const_cast<T *>(at), cmp, value), int cmp, T value)
#define WF_SH_VOLATILE_LOCK(result, name) \
    inline result name(volatile long *lock) { return name(const_cast<long *>(lock)); }
/* NOLINTEND(bugprone-macro-parentheses) */

/* The program may have put its #include in an extern "C". */
extern "C++" {
WF_SH_OLD_INTEGER(WF_SH_VOLATILE_WAIT, )
WF_SH_VOLATILE_WAIT(long, , )
WF_SH_VOLATILE_LOCK(void, shmem_set_lock)
WF_SH_VOLATILE_LOCK(int, shmem_test_lock)
WF_SH_VOLATILE_LOCK(void, shmem_clear_lock)
}
/* clang-format on */

#endif
