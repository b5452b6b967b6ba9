// What C++ and OpenCL C kernels share. The compiler replaces the calls that are only declared.
#pragma once

#define AIEPLUG_INLINE static inline __attribute__((always_inline, nodebug, overloadable, unused))

#ifdef __cplusplus
extern "C" {
#endif
unsigned aieplug_global_id(unsigned dimension) __attribute__((const));
unsigned aieplug_global_size(unsigned dimension) __attribute__((const));
void event0(void) __asm__("aieplug.event.0");
void event1(void) __asm__("aieplug.event.1");
#ifdef __cplusplus
}
#endif

#define AIEPLUG_REAL_FUNCTIONS(DEFINE_1, DEFINE_2) \
    DEFINE_1(fabs) DEFINE_1(sqrt) DEFINE_1(floor) DEFINE_1(ceil) DEFINE_1(trunc) DEFINE_1(rint) \
    DEFINE_1(round) DEFINE_2(fmin) DEFINE_2(fmax) DEFINE_2(fmod) DEFINE_2(copysign)
#define AIEPLUG_OVERLOAD_1(name) \
    AIEPLUG_INLINE float name(float x) { return __builtin_##name##f(x); } \
    AIEPLUG_INLINE double name(double x) { return __builtin_##name(x); }
#define AIEPLUG_OVERLOAD_2(name) \
    AIEPLUG_INLINE float name(float x, float y) { return __builtin_##name##f(x, y); } \
    AIEPLUG_INLINE double name(double x, double y) { return __builtin_##name(x, y); }
