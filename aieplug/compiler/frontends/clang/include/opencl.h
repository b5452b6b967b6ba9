// Included before every OpenCL C kernel: its scalar built-ins. A work group is one work item.
#pragma once
#pragma clang system_header
#include "both.h"

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint, size_t;
typedef unsigned long ulong;

#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define LONG_MAX 0x7FFFFFFFFFFFFFFFl
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX (~0ul)
#define FLT_MAX __FLT_MAX__
#define MAXFLOAT FLT_MAX
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

#define get_global_id(dimension) aieplug_global_id(dimension)
#define get_global_size(dimension) aieplug_global_size(dimension)
#define get_group_id get_global_id
#define get_num_groups get_global_size
#define get_local_id(dimension) 0u
#define get_local_size(dimension) 1u
#define get_global_offset(dimension) 0u

AIEPLUG_REAL_FUNCTIONS(AIEPLUG_OVERLOAD_1, AIEPLUG_OVERLOAD_2)
#define native_sqrt sqrt
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define select(a, b, c) ((c) ? (b) : (a))

#define AIEPLUG_NUMBER(T) \
    AIEPLUG_INLINE T min(T a, T b) { return b < a ? b : a; } \
    AIEPLUG_INLINE T max(T a, T b) { return a < b ? b : a; } \
    AIEPLUG_INLINE T clamp(T x, T low, T high) { return min(max(x, low), high); }
AIEPLUG_NUMBER(char) AIEPLUG_NUMBER(uchar) AIEPLUG_NUMBER(short) AIEPLUG_NUMBER(ushort)
AIEPLUG_NUMBER(int) AIEPLUG_NUMBER(uint) AIEPLUG_NUMBER(long) AIEPLUG_NUMBER(ulong)
AIEPLUG_NUMBER(float) AIEPLUG_NUMBER(double)

#define AIEPLUG_SATURATE(T, low, high, FROM, lowest, highest) \
    AIEPLUG_INLINE T convert_##T##_sat(FROM x) { \
        if ((long)low > (long)lowest) x = max(x, (FROM)low); \
        return (ulong)high < (ulong)highest ? min(x, (FROM)high) : x; \
    }
#define AIEPLUG_INTEGER(T, U, low, high) \
    AIEPLUG_INLINE U abs(T x) { return x < 0 ? -(U)x : x; } \
    AIEPLUG_INLINE U abs_diff(T a, T b) { return (U)max(a, b) - (U)min(a, b); } \
    AIEPLUG_INLINE T add_sat(T a, T b) { \
        return clamp(a, (T)(low - min(b, (T)0)), (T)(high - max(b, (T)0))) + b; \
    } \
    AIEPLUG_INLINE T sub_sat(T a, T b) { \
        return clamp(a, (T)(low + max(b, (T)0)), (T)(high + min(b, (T)0))) - b; \
    } \
    AIEPLUG_INLINE T hadd(T a, T b) { return (a >> 1) + (b >> 1) + (a & b & 1); } \
    AIEPLUG_INLINE T rhadd(T a, T b) { return (a >> 1) + (b >> 1) + ((a | b) & 1); } \
    AIEPLUG_INLINE T popcount(T x) { return __builtin_popcountg((U)x); } \
    AIEPLUG_INLINE T clz(T x) { return __builtin_clzg((U)x, (int)(8 * sizeof x)); } \
    AIEPLUG_SATURATE(T, low, high, int, INT_MIN, INT_MAX) \
    AIEPLUG_SATURATE(T, low, high, uint, 0, UINT_MAX) \
    AIEPLUG_SATURATE(T, low, high, long, LONG_MIN, LONG_MAX) \
    AIEPLUG_SATURATE(T, low, high, ulong, 0, ULONG_MAX) \
    AIEPLUG_INLINE T convert_##T##_sat(float x) { \
        return x >= (float)high ? high : x > (float)low ? (T)x : x == x ? low : 0; \
    } \
    AIEPLUG_INLINE T convert_##T##_sat_rte(float x) { return convert_##T##_sat(rint(x)); } \
    AIEPLUG_INLINE T convert_##T##_rte(float x) { return (T)rint(x); }
AIEPLUG_INTEGER(char, uchar, (-128), 127)
AIEPLUG_INTEGER(uchar, uchar, 0, 255)
AIEPLUG_INTEGER(short, ushort, (-32768), 32767)
AIEPLUG_INTEGER(ushort, ushort, 0, 65535)
AIEPLUG_INTEGER(int, uint, INT_MIN, INT_MAX)
AIEPLUG_INTEGER(uint, uint, 0, UINT_MAX)
AIEPLUG_INTEGER(long, ulong, LONG_MIN, LONG_MAX)
AIEPLUG_INTEGER(ulong, ulong, 0, ULONG_MAX)
AIEPLUG_INLINE float mad(float a, float b, float c) { return a * b + c; }
AIEPLUG_INLINE float mix(float a, float b, float t) { return a + (b - a) * t; }
#define mul24(a, b) ((a) * (b))
#define mad24(a, b, c) ((a) * (b) + (c))

#define convert_char(x) ((char)(x))
#define convert_uchar(x) ((uchar)(x))
#define convert_short(x) ((short)(x))
#define convert_ushort(x) ((ushort)(x))
#define convert_int(x) ((int)(x))
#define convert_uint(x) ((uint)(x))
#define convert_long(x) ((long)(x))
#define convert_ulong(x) ((ulong)(x))
#define convert_float(x) ((float)(x))
#define as_int(x) __builtin_astype((x), int)
#define as_uint(x) __builtin_astype((x), uint)
#define as_float(x) __builtin_astype((x), float)

// Work items behave as if they ran one at a time, so plain code is atomic.
#define AIEPLUG_ATOMIC(T, name, value) \
    AIEPLUG_INLINE T atomic_##name(volatile __global T *at, T x) { \
        T old = *(__global T *)at; \
        *(__global T *)at = value; \
        return old; \
    }
#define AIEPLUG_ATOMICS(T) \
    AIEPLUG_ATOMIC(T, add, (uint)old + x) AIEPLUG_ATOMIC(T, sub, (uint)old - x) \
    AIEPLUG_ATOMIC(T, min, min(old, x)) AIEPLUG_ATOMIC(T, max, max(old, x)) \
    AIEPLUG_ATOMIC(T, and, old & x) AIEPLUG_ATOMIC(T, or, old | x) AIEPLUG_ATOMIC(T, xor, old ^ x)
AIEPLUG_ATOMICS(int)
AIEPLUG_ATOMICS(uint)
#define atomic_inc(at) atomic_add(at, (__typeof__(*(at) + 0))1)
#define atomic_dec(at) atomic_sub(at, (__typeof__(*(at) + 0))1)

// printf, for up to 8 values of 32 bits.
void aieplug_log_append(const uint *record, uint argument_words);
AIEPLUG_INLINE uint aieplug_word(int x) { return x; }
AIEPLUG_INLINE uint aieplug_word(uint x) { return x; }
AIEPLUG_INLINE uint aieplug_word(float x) { return as_uint(x); }
AIEPLUG_INLINE uint aieplug_word(double x) { return as_uint((float)x); }
AIEPLUG_INLINE uint aieplug_word(__constant char *x) { return (uint)x; }
#define AIEPLUG_WORDS(a, b, c, d, e, f, g, h, i, ...) \
    aieplug_word(a), aieplug_word(b), aieplug_word(c), aieplug_word(d), aieplug_word(e), \
    aieplug_word(f), aieplug_word(g), aieplug_word(h), aieplug_word(i)
#define AIEPLUG_TENTH(a, b, c, d, e, f, g, h, i, j, ...) j
#define AIEPLUG_NINE(x) x, x, x, x, x, x, x, x, x
#define AIEPLUG_PAST_THE_NINTH(...) AIEPLUG_TENTH(__VA_ARGS__)
#define printf(...) \
    do { \
        _Static_assert(sizeof(AIEPLUG_PAST_THE_NINTH(__VA_ARGS__, AIEPLUG_NINE("unused"))) == 7, \
                       "printf takes 8 values at most: make two calls"); \
        uint aieplug_record[] = {AIEPLUG_WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0)}; \
        aieplug_log_append(aieplug_record, AIEPLUG_TENTH(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)); \
    } while (0)
