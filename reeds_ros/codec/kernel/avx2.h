/* What the AVX2 encoder and decoder share.
 *
 * A register holds a byte of each column of a tile, in the order that packing two registers of
 * words gives: columns 0-7, 16-23, 8-15, 24-31. `halves` is 1 for a tile whose residuals fit in a
 * byte, as most do, and 2 for the rest. It is always a constant, as are `step` and `storage`, so
 * every loop unrolls and every array becomes registers. */
#ifndef REEDS_AVX2_H
#define REEDS_AVX2_H

#include <immintrin.h>

#include "tiles.h"

#define AVX2 __attribute__((target("avx2")))
#define INLINE AVX2 static inline __attribute__((always_inline))
#define EACH(i, count) _Pragma("GCC unroll 16") for (size_t i = 0; i < (size_t)(count); i++)

enum { AHEAD = 256 }; /* bytes by which each row of the frame is fetched early */

INLINE __m256i load(const void *from) { return _mm256_loadu_si256(from); }

INLINE void store(void *to, __m256i value) { _mm256_storeu_si256(to, value); }

/* The address may lie outside the buffer, which only an integer may express. */
INLINE void prefetch(const uint8_t *now, size_t ahead) {
    _mm_prefetch((const char *)((uintptr_t)now + ahead), _MM_HINT_T0);
}

/* Fetching ahead along each row never reaches the starts of the rows below. */
INLINE void prefetch_next_band(const uint8_t *rows, size_t stride) {
    for (size_t row = ROWS; row < 2 * ROWS; row++)
        for (size_t x = 0; x < AHEAD; x += 64) prefetch(rows, row * stride + x);
}

/* Between the order of packing and the order of the columns, either way. */
INLINE __m256i swap_middle_quarters(__m256i value) { return _mm256_permute4x64_epi64(value, 0xD8); }

INLINE void swap_bits(__m256i rows[ROWS], int distance, char mask) {
    EACH(row, ROWS) {
        if (row & (size_t)distance) continue;
        __m256i swap = _mm256_srli_epi16(rows[row], distance) ^ rows[row + distance];
        swap &= _mm256_set1_epi8(mask);
        rows[row + distance] ^= swap;
        rows[row] ^= _mm256_slli_epi16(swap, distance);
    }
}

/* Transposes each column as an 8x8 matrix of bits: rows become planes, and planes rows. */
INLINE void transpose_bits(__m256i rows[ROWS]) {
    swap_bits(rows, 1, 0x55);
    swap_bits(rows, 2, 0x33);
    swap_bits(rows, 4, 0x0F);
}

/* Transposes each lane as an 8x8 matrix of words: from a plane in each register to a block in each
 * lane, or back. */
INLINE void transpose_words(__m256i rows[8]) {
    __m256i pairs[8], fours[8];
    EACH(i, 4) {
        pairs[i] = _mm256_unpacklo_epi16(rows[2 * i], rows[2 * i + 1]);
        pairs[i + 4] = _mm256_unpackhi_epi16(rows[2 * i], rows[2 * i + 1]);
    }
    EACH(i, 4) {
        fours[i / 2 * 4 + i % 2] = _mm256_unpacklo_epi32(pairs[2 * i], pairs[2 * i + 1]);
        fours[i / 2 * 4 + i % 2 + 2] = _mm256_unpackhi_epi32(pairs[2 * i], pairs[2 * i + 1]);
    }
    EACH(i, 4) {
        rows[2 * i] = _mm256_unpacklo_epi64(fours[2 * i], fours[2 * i + 1]);
        rows[2 * i + 1] = _mm256_unpackhi_epi64(fours[2 * i], fours[2 * i + 1]);
    }
}

INLINE __m128i planes_of_codes(__m128i codes) {
    return _mm_sub_epi8(codes, _mm_cmpeq_epi8(codes, _mm_set1_epi8(15)));
}

/* Where each block's planes start, counted in planes. Returns their total. */
INLINE size_t find_starts(__m128i counts, uint8_t starts[BLOCKS]) {
    __m128i sums = _mm_slli_si128(counts, 1);
    sums = _mm_add_epi8(sums, _mm_slli_si128(sums, 1));
    sums = _mm_add_epi8(sums, _mm_slli_si128(sums, 2));
    sums = _mm_add_epi8(sums, _mm_slli_si128(sums, 4));
    sums = _mm_add_epi8(sums, _mm_slli_si128(sums, 8));
    _mm_storeu_si128((void *)starts, sums);
    /* Keeps them in memory, since loading a byte is cheaper than extracting it. */
    __asm__("" : "+m"(*(uint8_t(*)[BLOCKS])starts));
    return starts[BLOCKS - 1] + (size_t)_mm_extract_epi8(counts, BLOCKS - 1);
}

#endif
