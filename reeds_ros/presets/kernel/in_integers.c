/* 8-bit mono with four taps, which is most of all scaling, in 16-bit lanes. Column sums keep seven
 * fractional bits, and weights have fifteen down and fourteen across. */
#include <stdlib.h>

#include "axis.h"

enum { TAPS = 4, SUM_BITS = 7, DOWN_BITS = 15, ACROSS_BITS = 14, SHIFT = SUM_BITS + ACROSS_BITS };

/* Rounds the running total, so that the weights add up to one. */
static void quantise(int16_t *fixed, const float *weights, int bits) {
  double total = 0;
  int given = 0;
  for (int k = 0; k < TAPS; k++) {
    total += weights[k];
    int weight = (int)(total * (1 << bits) + 0.5) - given;
    given += weight;
    fixed[k] = (int16_t)(weight > INT16_MAX ? INT16_MAX : weight);
  }
}

/* One target row. `rows` is the first of `count` source rows. */
typedef struct {
  const uint8_t *rows;
  size_t source_width, count;
  int16_t down[TAPS];
  int16_t *sums;
  const uint32_t *first;
  const int16_t *across;
  uint8_t *target;
  size_t target_width;
} Row;

static void sum_down(const Row *row, size_t from) {
  for (size_t x = from; x < row->source_width; x++) {
    int sum = 0;
    for (size_t k = 0; k < row->count; k++) {
      int sample = row->rows[k * row->source_width + x] << SUM_BITS;
      sum += (sample * row->down[k] + (1 << (DOWN_BITS - 1))) >> DOWN_BITS;
    }
    row->sums[x] = (int16_t)sum;
  }
}

static void sum_across(const Row *row, size_t from) {
  for (size_t x = from; x < row->target_width; x++) {
    int sum = 1 << (SHIFT - 1);
    for (size_t k = 0; k < TAPS; k++)
      sum += row->sums[row->first[x] + k] * row->across[x * TAPS + k];
    row->target[x] = (uint8_t)(sum >> SHIFT);
  }
}

static void scale_row_portable(const Row *row) {
  sum_down(row, 0);
  sum_across(row, 0);
}

#ifdef AVX2
AVX2 INLINE size_t sum_down_by_sixteen(Row row, size_t count) {
  size_t x = 0, width = row.source_width;
  for (; x + 16 <= width; x += 16) {
    __m256i sum = _mm256_setzero_si256();
    for (size_t k = 0; k < count; k++) {
      const uint8_t *samples = row.rows + k * width + x;
      __m256i wide = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)samples));
      sum = _mm256_add_epi16(sum, _mm256_mulhrs_epi16(_mm256_slli_epi16(wide, SUM_BITS),
                                                      _mm256_set1_epi16(row.down[k])));
    }
    _mm256_storeu_si256((__m256i *)(row.sums + x), sum);
  }
  return x;
}

/* Two partial sums for each of four pixels. Blends, because the shuffle port is the bottleneck. */
AVX2 INLINE __m256i weigh_four(Row row, size_t x) {
  __m256i taps[4];
  for (size_t i = 0; i < 4; i++)
    taps[i] = _mm256_broadcastq_epi64(_mm_loadu_si64(row.sums + row.first[x + i]));
  __m256i all = _mm256_blend_epi32(_mm256_blend_epi32(taps[0], taps[1], 0x0c),
                                   _mm256_blend_epi32(taps[2], taps[3], 0xc0), 0xf0);
  return _mm256_madd_epi16(all, _mm256_loadu_si256((const __m256i *)(row.across + x * TAPS)));
}

AVX2 INLINE size_t sum_across_by_sixteen(Row row) {
  const __m256i half = _mm256_set1_epi32(1 << (SHIFT - 1));
  size_t x = 0;
  for (; x + 16 <= row.target_width; x += 16) {
    /* Asks now for the source rows that the next target row needs. */
    for (size_t line = 0; line < 2; line++)
      __builtin_prefetch(row.rows + row.count * row.source_width + 8 * x + 64 * line, 0, 2);
    __m256i eights[2];
    for (size_t i = 0; i < 2; i++) {
      __m256i sums = _mm256_hadd_epi32(weigh_four(row, x + 8 * i), weigh_four(row, x + 8 * i + 4));
      eights[i] = _mm256_srai_epi32(_mm256_add_epi32(sums, half), SHIFT);
    }
    /* The low lane now holds pixels 0, 1, 4, 5 ... and the high lane 2, 3, 6, 7 ... */
    __m256i words = _mm256_packs_epi32(eights[0], eights[1]);
    __m256i bytes = _mm256_packus_epi16(words, words);
    _mm_storeu_si128((__m128i *)(row.target + x),
                     _mm_unpacklo_epi16(_mm256_castsi256_si128(bytes),
                                        _mm256_extracti128_si256(bytes, 1)));
  }
  return x;
}

AVX2 static void scale_row_avx2(const Row *row) {
  size_t done = row->count == 2   ? sum_down_by_sixteen(*row, 2)
                : row->count == 3 ? sum_down_by_sixteen(*row, 3)
                : row->count == 4 ? sum_down_by_sixteen(*row, 4)
                                  : sum_down_by_sixteen(*row, 1);
  sum_down(row, done);
  sum_across(row, sum_across_by_sixteen(*row));
}
#endif

bool scale_in_integers(const Scaling *s, const Axis *across, const Axis *down, bool avx2) {
  void (*scale_row)(const Row *) = scale_row_portable;
#ifdef AVX2
  if (avx2) scale_row = scale_row_avx2;
#endif
  (void)avx2;
  int16_t *weights = malloc(s->target.width * TAPS * sizeof *weights);
  Row row = {
      .source_width = s->source.width,
      .sums = calloc(s->source.width + TAPS, sizeof(int16_t)), /* taps of zero weight overhang */
      .first = across->first,
      .across = weights,
      .target_width = s->target.width,
  };
  bool ok = weights && row.sums;
  for (size_t x = 0; ok && x < s->target.width; x++)
    quantise(weights + x * TAPS, across->weights + x * TAPS, ACROSS_BITS);
  for (size_t y = 0; ok && y < s->target.height; y++) {
    quantise(row.down, down->weights + y * TAPS, DOWN_BITS);
    for (row.count = TAPS; row.count > 1 && !row.down[row.count - 1];) row.count--;
    row.rows = (const uint8_t *)s->source.samples + down->first[y] * s->source.width;
    row.target = (uint8_t *)s->target.samples + y * s->target.width;
    scale_row(&row);
  }
  free(weights);
  free(row.sums);
  return ok;
}
