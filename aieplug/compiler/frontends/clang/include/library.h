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

template <class T, class U>
constexpr bool is_same_v = __is_same(T, U);
template <class T>
constexpr bool is_integral_v = __is_integral(T);
template <class T>
constexpr bool is_floating_point_v = __is_floating_point(T);
template <class T>
constexpr bool is_signed_v = __is_signed(T);
template <class T>
constexpr bool is_unsigned_v = __is_unsigned(T);
template <class T>
using make_signed_t = __make_signed(T);
template <class T>
using make_unsigned_t = __make_unsigned(T);

template <class T>
struct numeric_limits {
    static_assert(is_integral_v<T>, "numeric_limits has the integers and float");
    static constexpr bool is_signed = is_signed_v<T>;
    static constexpr int digits = 8 * sizeof(T) - is_signed;
    [[gnu::nodebug]] static constexpr T max() { return ~0ull >> (64 - digits); }
    [[gnu::nodebug]] static constexpr T min() { return ~max(); }
    [[gnu::nodebug]] static constexpr T lowest() { return min(); }
};
template <>
struct numeric_limits<float> {
    static constexpr bool is_signed = true;
    static constexpr int digits = FLT_MANT_DIG;
    [[gnu::nodebug]] static constexpr float max() { return FLT_MAX; }
    [[gnu::nodebug]] static constexpr float min() { return FLT_MIN; }
    [[gnu::nodebug]] static constexpr float lowest() { return -FLT_MAX; }
    [[gnu::nodebug]] static constexpr float epsilon() { return FLT_EPSILON; }
    [[gnu::nodebug]] static constexpr float infinity() { return INFINITY; }
};

template <class T, size_t N>
struct array {
    T items[N];
    [[gnu::nodebug]] static constexpr size_t size() { return N; }
    [[gnu::nodebug]] constexpr T &operator[](size_t i) { return items[i]; }
    [[gnu::nodebug]] constexpr const T &operator[](size_t i) const { return items[i]; }
    [[gnu::nodebug]] constexpr T *data() { return items; }
    [[gnu::nodebug]] constexpr const T *data() const { return items; }
    [[gnu::nodebug]] constexpr T *begin() { return items; }
    [[gnu::nodebug]] constexpr const T *begin() const { return items; }
    [[gnu::nodebug]] constexpr T *end() { return items + N; }
    [[gnu::nodebug]] constexpr const T *end() const { return items + N; }
};

}  // namespace std

#endif
