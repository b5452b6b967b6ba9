// The standard headers that print are copies of this.
#ifndef AIEPLUG_PRINTING_H
#define AIEPLUG_PRINTING_H
#include <aieplug/printf.h>

#include "library.h"

using aieplug::printf;
namespace std {
using aieplug::printf;
}

// A tile cannot abort, so a failed assertion is logged and the kernel goes on.
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) \
    ((condition) ? (void)0 : (void)aieplug::printf("line %d: assertion failed\n", __LINE__))
#endif

#endif
