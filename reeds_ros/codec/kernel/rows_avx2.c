/* Rows with AVX2, two blocks at a time: one in each 128-bit lane while they are bytes or planes. */
#include "rows.h"

#ifdef BITPLANE_AVX2
#include <immintrin.h>

/* Every processor with AVX2 has LZCNT. */
#define AVX2 static __attribute__((target("avx2,lzcnt")))
#define INLINE AVX2 inline __attribute__((always_inline))

enum { SWAP_MIDDLE_QUARTERS = 0xD8 };

INLINE __m256i load(const void *from) { return _mm256_loadu_si256(from); }

INLINE void store(void *to, __m256i value) { _mm256_storeu_si256(to, value); }

INLINE __m256i load_lanes(const void *low, const void *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)),
                                   _mm_loadu_si128(high), 1);
}

INLINE void store_lane(void *to, __m256i value, int lane) {
    _mm_storeu_si128(to, lane ? _mm256_extracti128_si256(value, 1) : _mm256_castsi256_si128(value));
}

INLINE __m256i swap_bits(__m256i bits, int distance, long long mask) {
    __m256i swap = (bits ^ _mm256_srli_epi64(bits, distance)) & _mm256_set1_epi64x(mask);
    return bits ^ swap ^ _mm256_slli_epi64(swap, distance);
}

/* Transposes four 8x8 matrices of bits, a byte to a row. */
INLINE __m256i transpose(__m256i bits) {
    bits = swap_bits(bits, 7, 0x00AA00AA00AA00AA);
    bits = swap_bits(bits, 14, 0x0000CCCC0000CCCC);
    return swap_bits(bits, 28, 0x00000000F0F0F0F0);
}

INLINE __m256i predict_block(const uint16_t *above, size_t step) {
    return _mm256_avg_epu16(_mm256_avg_epu16(load(above - step), load(above + step)), load(above));
}

/* Two blocks of values under 256, as a lane of bytes each. */
INLINE __m256i narrow(__m256i first, __m256i second) {
    return _mm256_permute4x64_epi64(_mm256_packus_epi16(first, second), SWAP_MIDDLE_QUARTERS);
}

/* Sixteen samples from twenty bytes. It reads 26. */
INLINE __m256i unpack10(const uint8_t *bytes) {
    const __m256i spread = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 6, 7, 7, 8, 8, 9));
    const __m256i to_top = _mm256_set1_epi64x(0x0001000400100040);
    __m256i words = _mm256_shuffle_epi8(load_lanes(bytes, bytes + 10), spread);
    return _mm256_srli_epi16(_mm256_mullo_epi16(words, to_top), 6);
}

AVX2 uint32_t load_row(const row_context *row, const uint8_t *frame, bitplane_storage storage,
                       size_t y) {
    uint16_t *samples = row->samples;
    size_t width = row->format.width, first = y * width, x = 0;
    __m256i seen = _mm256_setzero_si256();
    if (storage == STORAGE_UINT8) {
        for (; x + BLOCK <= width; x += BLOCK) {
            __m128i bytes = _mm_loadu_si128((const void *)(frame + first + x));
            store(samples + x, _mm256_cvtepu8_epi16(bytes));
        }
    } else if (storage == STORAGE_UINT16) {
        for (; x + BLOCK <= width; x += BLOCK) {
            __m256i block = load(frame + 2 * (first + x));
            store(samples + x, block);
            seen |= block;
        }
    } else if (width >= PAIR) {
        x = -first % 4; /* a row may start inside a group of five bytes */
        load_columns(row, frame, storage, y, 0, x);
        const uint8_t *bytes = frame + (first + x) / 4 * 5;
        for (; x + BLOCK + 5 <= width; x += BLOCK, bytes += 20) store(samples + x, unpack10(bytes));
    }
    uint64_t all = (uint64_t)(seen[0] | seen[1] | seen[2] | seen[3]);
    all |= all >> 32;
    return (uint16_t)(all | all >> 16) | load_columns(row, frame, storage, y, x, width);
}

INLINE __m256i zigzag_block(const uint16_t *samples, const uint16_t *above, size_t step,
                            __m256i scale, __m256i mask) {
    __m256i residual = _mm256_sub_epi16(load(samples), predict_block(above, step));
    __m256i sign = _mm256_srai_epi16(_mm256_mullo_epi16(residual, scale), 15);
    return (_mm256_add_epi16(residual, residual) ^ sign) & mask;
}

/* Eight planes of each of two blocks of values under 256. */
INLINE __m256i to_planes(__m256i first, __m256i second) {
    const __m256i interleave = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
    return _mm256_shuffle_epi8(transpose(narrow(first, second)), interleave);
}

/* Two bits for each plane that is not empty. */
INLINE uint32_t used_planes(__m256i planes) {
    return ~(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi16(planes, _mm256_setzero_si256()));
}

INLINE size_t bit_length(uint32_t value) { return 32 - _lzcnt_u32(value); }

INLINE uint8_t *encode_pairs(const row_context r, size_t step, uint8_t *codes, uint8_t *planes,
                             uintptr_t upcoming, size_t stride) {
    const __m256i scale = _mm256_set1_epi16((short)(1 << (16 - r.format.bit_depth)));
    const __m256i mask = _mm256_set1_epi16((short)((1 << r.format.bit_depth) - 1));
    const __m256i low_byte = _mm256_set1_epi16(0xFF);
    for (size_t pair = 0; pair < r.pairs; pair++, upcoming += stride) {
        const uint16_t *samples = r.samples + pair * PAIR, *above = r.above + pair * PAIR;
        _mm_prefetch((const char *)upcoming, _MM_HINT_T1);
        __m256i first = zigzag_block(samples, above, step, scale, mask);
        __m256i second = zigzag_block(samples + BLOCK, above + BLOCK, step, scale, mask);
        if (_mm256_testc_si256(low_byte, first | second)) {
            __m256i low = to_planes(first, second);
            uint32_t used = used_planes(low);
            size_t first_bytes = bit_length(used & 0xFFFF), second_bytes = bit_length(used >> 16);
            store_lane(planes, low, 0);
            store_lane(planes + first_bytes, low, 1);
            planes += first_bytes + second_bytes;
            codes[pair] = (uint8_t)(first_bytes / 2 | second_bytes << 3);
        } else {
            __m256i low = to_planes(first & low_byte, second & low_byte);
            __m256i high = to_planes(_mm256_srli_epi16(first, 8), _mm256_srli_epi16(second, 8));
            __m256i first_planes = _mm256_permute2x128_si256(low, high, 0x20);
            __m256i second_planes = _mm256_permute2x128_si256(low, high, 0x31);
            unsigned first_code = code_of((unsigned)bit_length(used_planes(first_planes)) / 2);
            unsigned second_code = code_of((unsigned)bit_length(used_planes(second_planes)) / 2);
            store(planes, first_planes);
            planes += 2 * planes_of(first_code);
            store(planes, second_planes);
            planes += 2 * planes_of(second_code);
            codes[pair] = (uint8_t)(first_code | second_code << 4);
        }
    }
    return planes;
}

AVX2 uint8_t *encode_row(const row_context *row, uint8_t *codes, uint8_t *planes,
                         uintptr_t upcoming, size_t stride) {
    return row->format.step == 1 ? encode_pairs(*row, 1, codes, planes, upcoming, stride)
                                 : encode_pairs(*row, 2, codes, planes, upcoming, stride);
}

/* By code, shuffles that part the first and second bytes of eight planes and clear absent ones. */
#define PICK(count, k, byte) ((k) < (count) ? 2 * (k) + (byte) : -1)
#define HALF(n, b) PICK(n, 0, b), PICK(n, 1, b), PICK(n, 2, b), PICK(n, 3, b), \
                   PICK(n, 4, b), PICK(n, 5, b), PICK(n, 6, b), PICK(n, 7, b)
#define TAKE(count) {HALF(count, 0), HALF(count, 1)}
static const _Alignas(64) int8_t LOW_PLANES[16][16] = {
    TAKE(0), TAKE(1), TAKE(2), TAKE(3), TAKE(4), TAKE(5), TAKE(6), TAKE(7),
    TAKE(8), TAKE(8), TAKE(8), TAKE(8), TAKE(8), TAKE(8), TAKE(8), TAKE(8)};
static const _Alignas(64) int8_t HIGH_PLANES[16][16] = {
    TAKE(0), TAKE(0), TAKE(0), TAKE(0), TAKE(0), TAKE(0), TAKE(0), TAKE(0),
    TAKE(0), TAKE(1), TAKE(2), TAKE(3), TAKE(4), TAKE(5), TAKE(6), TAKE(8)};

/* One byte of each value of two blocks, ordered so that unpacking gives first one, then the other. */
INLINE __m256i from_planes(__m256i planes, __m256i shuffle) {
    return _mm256_permute4x64_epi64(transpose(_mm256_shuffle_epi8(planes, shuffle)),
                                    SWAP_MIDDLE_QUARTERS);
}

INLINE __m256i unzigzag(__m256i value) {
    return _mm256_srli_epi16(value, 1) ^ _mm256_srai_epi16(_mm256_slli_epi16(value, 15), 15);
}

/* The residuals of a pair of blocks. Returns the end of their planes. */
INLINE const uint8_t *read_pair(size_t codes, const uint8_t *planes, __m256i residuals[2]) {
    size_t first = codes & 15, second = codes >> 4;
    __m256i shuffle = load_lanes(LOW_PLANES[first], LOW_PLANES[second]);
    if (__builtin_expect(first <= 8 && second <= 8, 1)) {
        const __m256i one = _mm256_set1_epi8(1);
        __m256i bytes = from_planes(load_lanes(planes, planes + 2 * first), shuffle);
        __m256i sign = _mm256_cmpeq_epi8(bytes & one, one);
        __m256i low = _mm256_srli_epi16(_mm256_andnot_si256(one, bytes), 1) ^ sign;
        residuals[0] = _mm256_unpacklo_epi8(low, sign);
        residuals[1] = _mm256_unpackhi_epi8(low, sign);
        return planes + 2 * (first + second);
    }
    const uint8_t *next = planes + 2 * planes_of((unsigned)first);
    __m256i low = from_planes(load_lanes(planes, next), shuffle);
    __m256i high = from_planes(load_lanes(planes + 16, next + 16),
                               load_lanes(HIGH_PLANES[first], HIGH_PLANES[second]));
    residuals[0] = unzigzag(_mm256_unpacklo_epi8(low, high));
    residuals[1] = unzigzag(_mm256_unpackhi_epi8(low, high));
    return next + 2 * planes_of((unsigned)second);
}

INLINE void decode_pairs(const row_context *row, size_t step, const uint8_t *codes,
                         const uint8_t *planes, uint8_t *out, bitplane_storage storage) {
    const row_context r = *row;
    const __m256i mask = _mm256_set1_epi16((short)((1 << r.format.bit_depth) - 1));
    const __m256i scale = _mm256_set1_epi16((short)(1 << (16 - r.format.bit_depth)));
    const __m256i drop = _mm256_set1_epi32((int)r.format.bit_depth - 8);
    size_t whole = r.format.width / PAIR * PAIR;
    for (size_t x = 0; x < r.pairs * PAIR; x += PAIR) {
        __m256i blocks[2];
        _mm_prefetch((const char *)((uintptr_t)planes + 2048), _MM_HINT_T0);
        planes = read_pair(*codes++, planes, blocks);
        for (size_t i = 0; i < 2; i++) {
            __m256i predicted = predict_block(r.above + x + i * BLOCK, step);
            blocks[i] = _mm256_add_epi16(predicted, blocks[i]) & mask;
            store(r.samples + x + i * BLOCK, blocks[i]);
        }
        if (x == whole) break;
        if (storage == STORAGE_UINT8) {
            _mm_prefetch((const char *)((uintptr_t)out + x + 2048), _MM_HINT_T0);
            (void)drop;
            store(out + x, narrow(_mm256_srli_epi16(_mm256_mullo_epi16(blocks[0], scale), 8),
                                  _mm256_srli_epi16(_mm256_mullo_epi16(blocks[1], scale), 8)));
        } else {
            _mm_prefetch((const char *)((uintptr_t)out + 2 * x + 2048), _MM_HINT_T0);
            store(out + 2 * x, _mm256_mullo_epi16(blocks[0], scale));
            store(out + 2 * x + 2 * BLOCK, _mm256_mullo_epi16(blocks[1], scale));
        }
    }
    store_columns(row, out, storage, whole, r.format.width);
}

/* Each case is compiled apart, so that the loop tests neither. */
AVX2 void decode_row(const row_context *row, const uint8_t *codes, const uint8_t *planes,
                     uint8_t *out, bitplane_storage storage) {
    bool mono = row->format.step == 1;
    if (storage == STORAGE_UINT8) {
        if (mono) decode_pairs(row, 1, codes, planes, out, STORAGE_UINT8);
        else decode_pairs(row, 2, codes, planes, out, STORAGE_UINT8);
    } else {
        if (mono) decode_pairs(row, 1, codes, planes, out, STORAGE_UINT16);
        else decode_pairs(row, 2, codes, planes, out, STORAGE_UINT16);
    }
}

const row_coder avx2_rows = {load_row, encode_row, decode_row};
#endif
