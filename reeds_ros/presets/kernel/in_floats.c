/* Any picture, at any step, in floats. The portable and the AVX2 path add in the same order, so
 * they give the same pixels. */
#include <stdlib.h>

#include "axis.h"

typedef float Four __attribute__((vector_size(16), aligned(4)));

/* Called with constants, so that the compiler makes one vector loop for each case. */
INLINE void add_rows(float *restrict sums, const void *restrict rows, size_t length,
                     const float *restrict weights, int count, bool wide, bool fresh) {
  for (size_t x = 0; x < length; x++) {
    float sum = 0;
    for (int k = 0; k < count; k++) {
      size_t at = k * length + x;
      int sample = wide ? ((const uint16_t *)rows)[at] : ((const uint8_t *)rows)[at];
      sum = k ? sum + weights[k] * (float)sample : weights[k] * (float)sample;
    }
    sums[x] = fresh ? sum : sums[x] + sum;
  }
}

INLINE void sum_down(float *sums, const uint8_t *rows, size_t length, const float *weights,
                     size_t count, bool wide) {
  while (count > 1 && weights[count - 1] == 0) count--; /* these rows may not exist */
  if (count == 1) add_rows(sums, rows, length, weights, 1, wide, true);
  else if (count == 2) add_rows(sums, rows, length, weights, 2, wide, true);
  else if (count == 3) add_rows(sums, rows, length, weights, 3, wide, true);
  else add_rows(sums, rows, length, weights, 4, wide, true);
  for (size_t k = 4; k < count; k++)
    add_rows(sums, rows + k * length * (wide ? 2 : 1), length, weights + k, 1, wide, false);
}

INLINE void sum_across_mono(float *means, const float *sums, const Axis *axis, size_t from,
                            size_t width) {
  for (size_t x = from; x < width; x++) {
    const Four *samples = (const Four *)(sums + axis->first[x]);
    const Four *weights = (const Four *)(axis->weights + x * axis->taps);
    Four sum = samples[0] * weights[0];
    for (size_t k = 1; k < axis->taps / 4; k++) sum += samples[k] * weights[k];
    means[x] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
  }
}

/* The fourth lane holds the next pixel's red, and is overwritten by that pixel. */
INLINE void sum_across_colour(float *means, const float *sums, const Axis *axis, size_t taps,
                              size_t width) {
  for (size_t x = 0; x < width; x++) {
    const float *samples = sums + 3 * (size_t)axis->first[x], *weights = axis->weights + x * taps;
    Four sum = *(const Four *)samples * weights[0];
    for (size_t k = 1; k < taps; k++) sum += *(const Four *)(samples + 3 * k) * weights[k];
    *(Four *)(means + 3 * x) = sum;
  }
}

/* Does a prefix of a mono row faster than sum_across_mono, and returns its length. */
typedef size_t Shortcut(float *means, const float *sums, const Axis *axis, size_t width);

INLINE void round_row(void *restrict row, const float *restrict means, size_t length, bool wide) {
  for (size_t x = 0; x < length; x++) {
    int rounded = (int)(means[x] + 0.5f);
    if (wide) ((uint16_t *)row)[x] = (uint16_t)(rounded > 65535 ? 65535 : rounded);
    else ((uint8_t *)row)[x] = (uint8_t)rounded;
  }
}

typedef struct {
  const Scaling *scaling;
  Axis across, down;
  float *sums, *means;
} Work;

INLINE void scale_rows(const Work *work, Shortcut *shortcut, bool wide) {
  const Scaling *s = work->scaling;
  const Axis *across = &work->across, *down = &work->down;
  size_t width = s->target.width;
  size_t source_length = s->source.width * s->channels, target_length = width * s->channels;
  for (size_t y = 0; y < s->target.height; y++) {
    const uint8_t *rows = s->source.samples;
    sum_down(work->sums, rows + down->first[y] * source_length * s->sample_bytes, source_length,
             down->weights + y * down->taps, down->taps, wide);
    if (s->channels == 1) {
      size_t done = shortcut ? shortcut(work->means, work->sums, across, width) : 0;
      sum_across_mono(work->means, work->sums, across, done, width);
    } else if (across->taps == 4) {
      sum_across_colour(work->means, work->sums, across, 4, width);
    } else {
      sum_across_colour(work->means, work->sums, across, across->taps, width);
    }
    round_row((uint8_t *)s->target.samples + y * target_length * s->sample_bytes, work->means,
              target_length, wide);
  }
}

static void scale_portable(const Work *work) {
  if (work->scaling->sample_bytes == 2) scale_rows(work, NULL, true);
  else scale_rows(work, NULL, false);
}

#ifdef AVX2
AVX2 static size_t sum_across_by_eight(float *means, const float *sums, const Axis *axis,
                                       size_t width) {
  if (axis->taps != 4) return 0;
  const __m256i in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  const uint32_t *first = axis->first;
  const float *weights = axis->weights;
  size_t x = 0;
  for (; x + 8 <= width; x += 8) {
    __m256 pairs[4];
    for (size_t i = 0; i < 4; i++) {
      size_t at = x + 2 * i;
      pairs[i] = _mm256_mul_ps(_mm256_loadu2_m128(sums + first[at + 1], sums + first[at]),
                               _mm256_loadu_ps(weights + 4 * at));
    }
    __m256 even_then_odd =
        _mm256_hadd_ps(_mm256_hadd_ps(pairs[0], pairs[1]), _mm256_hadd_ps(pairs[2], pairs[3]));
    _mm256_storeu_ps(means + x, _mm256_permutevar8x32_ps(even_then_odd, in_order));
  }
  return x;
}

AVX2 static void scale_avx2(const Work *work) {
  if (work->scaling->sample_bytes == 2) scale_rows(work, sum_across_by_eight, true);
  else scale_rows(work, sum_across_by_eight, false);
}
#endif

bool scale_in_floats(const Scaling *s, const Axis *across, const Axis *down, bool avx2) {
  void (*scale)(const Work *) = scale_portable;
#ifdef AVX2
  if (avx2) scale = scale_avx2;
#endif
  (void)avx2;
  /* Taps of zero weight and the fourth colour lane reach past a row's end. */
  Work work = {s, *across, *down,
               calloc((s->source.width + across->taps + 1) * s->channels, sizeof(float)),
               calloc((s->target.width + 1) * s->channels, sizeof(float))};
  bool ok = work.sums && work.means;
  if (ok) scale(&work);
  free(work.sums);
  free(work.means);
  return ok;
}
