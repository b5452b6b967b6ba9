// The little of the standard library that plain kernels have. Its usual headers are copies of this.
#ifndef AIEPLUG_LIBRARY_H
#define AIEPLUG_LIBRARY_H
#include <float.h>
#include <limits.h>

#include "cpp.h"

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define AIEPLUG_SINGLE_1(name) AIEPLUG_INLINE float name##f(float x) { return name(x); }
#define AIEPLUG_SINGLE_2(name) AIEPLUG_INLINE float name##f(float x, float y) { return name(x, y); }
#define AIEPLUG_USING(name) using ::name, ::name##f;
AIEPLUG_REAL_FUNCTIONS(AIEPLUG_OVERLOAD_1, AIEPLUG_OVERLOAD_2)
AIEPLUG_REAL_FUNCTIONS(AIEPLUG_SINGLE_1, AIEPLUG_SINGLE_2)

AIEPLUG_INLINE int abs(int x) { return x < 0 ? 0u - x : x; }
AIEPLUG_INLINE long abs(long x) { return x < 0 ? 0ul - x : x; }
AIEPLUG_INLINE long long abs(long long x) { return x < 0 ? 0ull - x : x; }
AIEPLUG_INLINE float abs(float x) { return fabs(x); }
AIEPLUG_INLINE double abs(double x) { return fabs(x); }
AIEPLUG_INLINE bool isnan(double x) { return x != x; }
AIEPLUG_INLINE bool isinf(double x) { return __builtin_isinf(x); }

AIEPLUG_INLINE void *memcpy(void *a, const void *b, size_t n) { return __builtin_memcpy(a, b, n); }
AIEPLUG_INLINE void *memmove(void *a, const void *b, size_t n) { return __builtin_memmove(a, b, n); }
AIEPLUG_INLINE void *memset(void *a, int byte, size_t n) { return __builtin_memset(a, byte, n); }

namespace std {

AIEPLUG_REAL_FUNCTIONS(AIEPLUG_USING, AIEPLUG_USING)
using ::abs, ::isinf, ::isnan, ::memcpy, ::memmove, ::memset;
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::ptrdiff_t, ::size_t, ::uintptr_t;

template <class T>
[[gnu::nodebug]] constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T>
[[gnu::nodebug]] constexpr T max(T a, T b) { return a < b ? b : a; }
template <class T>
[[gnu::nodebug]] constexpr T clamp(T x, T low, T high) { return min(max(x, low), high); }
template <class T>
[[gnu::nodebug]] constexpr void swap(T &a, T &b) {
    T first = a;
    a = b;
    b = first;
}

}  // namespace std

#endif
