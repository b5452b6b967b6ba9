// Included before every C++ kernel.
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "both.h"

#define restrict __restrict
using bfloat16 = __bf16;

namespace aieplug {
AIEPLUG_INLINE int global_id(unsigned dimension = 0) { return aieplug_global_id(dimension); }
AIEPLUG_INLINE int global_size(unsigned dimension = 0) { return aieplug_global_size(dimension); }
}  // namespace aieplug
