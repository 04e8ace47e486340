/* The specification's tables of types. Each calls X(type, _name, extra) for a row. The tables whose
 * names end in BASIC have no type twice, as _Generic needs. */
#ifndef WEFT_SHMEM_TYPES_H
#define WEFT_SHMEM_TYPES_H

/* clang-format off */
#define WF_SH_SIGNED(X, a) X(int, _int, a) X(long, _long, a) X(long long, _longlong, a)
#define WF_SH_UNSIGNED(X, a) \
    X(unsigned int, _uint, a) X(unsigned long, _ulong, a) X(unsigned long long, _ulonglong, a)
#define WF_SH_SIZED_SIGNED(X, a) X(int32_t, _int32, a) X(int64_t, _int64, a)
#define WF_SH_SIZED_UNSIGNED(X, a) X(uint32_t, _uint32, a) X(uint64_t, _uint64, a)
#define WF_SH_REAL(X, a) X(float, _float, a) X(double, _double, a)
#define WF_SH_SHORT(X, a) X(short, _short, a) X(unsigned short, _ushort, a)
#define WF_SH_COMPLEX(X, a) X(float _Complex, _complexf, a) X(double _Complex, _complexd, a)

#define WF_SH_AMO_BASIC(X, a) WF_SH_SIGNED(X, a) WF_SH_UNSIGNED(X, a)
#define WF_SH_AMO(X, a) \
    WF_SH_AMO_BASIC(X, a) WF_SH_SIZED_SIGNED(X, a) WF_SH_SIZED_UNSIGNED(X, a) \
    X(size_t, _size, a) X(ptrdiff_t, _ptrdiff, a)
#define WF_SH_EXTENDED_BASIC(X, a) WF_SH_AMO_BASIC(X, a) WF_SH_REAL(X, a)
#define WF_SH_EXTENDED(X, a) WF_SH_AMO(X, a) WF_SH_REAL(X, a)
#define WF_SH_BITWISE_BASIC(X, a) WF_SH_UNSIGNED(X, a) WF_SH_SIZED_SIGNED(X, a)
#define WF_SH_BITWISE(X, a) WF_SH_BITWISE_BASIC(X, a) WF_SH_SIZED_UNSIGNED(X, a)
#define WF_SH_WAIT_BASIC(X, a) WF_SH_AMO_BASIC(X, a) WF_SH_SHORT(X, a)
#define WF_SH_WAIT(X, a) WF_SH_AMO(X, a) WF_SH_SHORT(X, a)

#define WF_SH_RMA_REST(X, a) \
    X(char, _char, a) X(signed char, _schar, a) X(unsigned char, _uchar, a) WF_SH_SHORT(X, a) \
    X(long double, _longdouble, a)
#define WF_SH_RMA_BASIC(X, a) WF_SH_EXTENDED_BASIC(X, a) WF_SH_RMA_REST(X, a)
#define WF_SH_RMA(X, a) \
    WF_SH_EXTENDED(X, a) WF_SH_RMA_REST(X, a) \
    X(int8_t, _int8, a) X(int16_t, _int16, a) X(uint8_t, _uint8, a) X(uint16_t, _uint16, a)

#define WF_SH_BIT_REDUCE_BASIC(X, a) \
    WF_SH_BITWISE_BASIC(X, a) X(unsigned char, _uchar, a) X(unsigned short, _ushort, a) \
    X(int8_t, _int8, a) X(int16_t, _int16, a)
#define WF_SH_BIT_REDUCE(X, a) \
    WF_SH_BIT_REDUCE_BASIC(X, a) WF_SH_SIZED_UNSIGNED(X, a) \
    X(uint8_t, _uint8, a) X(uint16_t, _uint16, a) X(size_t, _size, a)
#define WF_SH_SUM_BASIC(X, a) WF_SH_RMA_BASIC(X, a) WF_SH_COMPLEX(X, a)

/* Of deprecated calls. */
#define WF_SH_OLD_INTEGER(X, a) WF_SH_SIGNED(X, a) X(short, _short, a)
#define WF_SH_OLD_REAL(X, a) \
    WF_SH_OLD_INTEGER(X, a) WF_SH_REAL(X, a) X(long double, _longdouble, a)

/* These call X(bits). */
#define WF_SH_WIDTHS(X) X(8) X(16) X(32) X(64) X(128)
#define WF_SH_OLD_WIDTHS(X) X(32) X(64)
/* clang-format on */

#endif
