/* The specification's tables of types, apart from the header's own, which they check. */
#ifndef TESTS_SHMEM_TYPES_H
#define TESTS_SHMEM_TYPES_H

/* clang-format off */
#define BITWISE_TYPES(X) \
    X(unsigned, _uint) X(unsigned long, _ulong) X(unsigned long long, _ulonglong) \
    X(int32_t, _int32) X(int64_t, _int64) X(uint32_t, _uint32) X(uint64_t, _uint64)
#define SIGNED_TYPES(X) X(int, _int) X(long, _long) X(long long, _longlong)
#define AMO_TYPES(X) BITWISE_TYPES(X) SIGNED_TYPES(X) X(size_t, _size) X(ptrdiff_t, _ptrdiff)
#define EXTENDED_TYPES(X) AMO_TYPES(X) X(float, _float) X(double, _double)
#define WAIT_TYPES(X) AMO_TYPES(X) X(short, _short) X(unsigned short, _ushort)
#define NARROW_TYPES(X) \
    X(unsigned char, _uchar) X(unsigned short, _ushort) X(int8_t, _int8) X(int16_t, _int16) \
    X(uint8_t, _uint8) X(uint16_t, _uint16)
#define RMA_TYPES(X) \
    EXTENDED_TYPES(X) NARROW_TYPES(X) X(char, _char) X(signed char, _schar) X(short, _short) \
    X(long double, _longdouble)
#define BIT_REDUCE_TYPES(X) BITWISE_TYPES(X) NARROW_TYPES(X) X(size_t, _size)
#define OLD_INTEGER_TYPES(X) SIGNED_TYPES(X) X(short, _short)
#define OLD_REAL_TYPES(X) \
    OLD_INTEGER_TYPES(X) X(float, _float) X(double, _double) X(long double, _longdouble)
#define COMPLEX_TYPES(X) X(float _Complex, _complexf) X(double _Complex, _complexd)
/* clang-format on */

#endif
