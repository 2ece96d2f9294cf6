/* Each target row is summed down the source's columns, and then across. */
#ifndef REEDS_AXIS_H
#define REEDS_AXIS_H

#include <stdint.h>

#include "area.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2")))
#endif
#define INLINE static inline __attribute__((always_inline))

/* For each target position: the first source position, and `taps` weights padded with zeros.
 * Four taps cover every step up to 3, which is every standard preset. */
typedef struct {
  size_t taps;
  uint32_t *first;
  float *weights;
} Axis;

bool scale_in_floats(const Scaling *scaling, const Axis *across, const Axis *down, bool avx2);
bool scale_in_integers(const Scaling *scaling, const Axis *across, const Axis *down, bool avx2);

#endif
