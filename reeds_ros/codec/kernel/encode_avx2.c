/* Encodes tiles with AVX2, straight from the frame. */
#include "tiles.h"

#ifdef BITPLANE_AVX2
#include "avx2.h"

/* Sixteen samples of a row. Packed ones are loaded so that each lane has its ten bytes. */
INLINE __m256i load_samples(const uint8_t *row, size_t side, bitplane_storage storage) {
    const uint8_t *bytes = row + stored_bytes(storage, side * 16);
    if (storage == STORAGE_UINT8) return _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)bytes));
    if (storage == STORAGE_UINT16) return load(bytes);
    const __m256i spread = _mm256_setr_epi8(6, 7, 7, 8, 8, 9, 9, 10, 11, 12, 12, 13, 13, 14, 14, 15,
                                            0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 6, 7, 7, 8, 8, 9);
    const __m256i to_top = _mm256_set1_epi64x(0x0001000400100040);
    __m256i words = _mm256_shuffle_epi8(load(bytes - 6), spread);
    return _mm256_srli_epi16(_mm256_mullo_epi16(words, to_top), 6);
}

/* The residuals' bytes by row: low, then high. With one half they saturate. */
INLINE void find_residuals(const tile_input *tile, size_t step, bitplane_storage storage,
                           size_t halves, __m256i bytes[], __m256i *seen) {
    const __m128i spare_bits = _mm_cvtsi32_si128(16 - (int)tile->format.bit_depth);
    const __m256i known = _mm256_set1_epi16((short)tile->above_mask);
    const __m256i low_byte = _mm256_set1_epi16(0xFF);
    __m256i above[2][2];
    EACH(row, step) EACH(side, 2)
        above[row][side] = load_samples(tile->above + row * tile->stride, side, storage) & known;
    const uint8_t *input = tile->rows;
    EACH(row, ROWS) {
        __m256i residuals[2];
        prefetch(input, AHEAD);
        EACH(side, 2) {
            __m256i samples = load_samples(input, side, storage);
            if (storage == STORAGE_UINT16) *seen |= samples;
            residuals[side] = _mm256_sub_epi16(samples, above[row % step][side]);
            above[row % step][side] = samples;
        }
        input += tile->stride;
        if (halves == 1) {
            bytes[row] = _mm256_packs_epi16(residuals[0], residuals[1]);
            continue;
        }
        EACH(side, 2) {
            __m256i at_top = _mm256_sll_epi16(residuals[side], spare_bits);
            residuals[side] = _mm256_sra_epi16(at_top, spare_bits);
        }
        bytes[row] = _mm256_packus_epi16(residuals[0] & low_byte, residuals[1] & low_byte);
        bytes[ROWS + row] = _mm256_packs_epi16(_mm256_srai_epi16(residuals[0], 8),
                                               _mm256_srai_epi16(residuals[1], 8));
    }
}

/* Zigzag is cheapest on planes: the sign moves to the bottom, and flips all the others. */
INLINE void to_planes(size_t halves, __m256i bytes[], __m256i planes[]) {
    EACH(half, halves) transpose_bits(bytes + ROWS * half);
    planes[0] = bytes[8 * halves - 1];
    EACH(k, 8 * halves - 1) planes[k + 1] = bytes[k] ^ planes[0];
}

/* The code of each block, a byte each. */
INLINE __m128i find_codes(size_t halves, const __m256i planes[]) {
    __m256i used = _mm256_setzero_si256(), counts = _mm256_set1_epi16((short)(8 * halves));
    EACH(k, 8 * halves) {
        used |= planes[8 * halves - 1 - k];
        counts = _mm256_add_epi16(counts, _mm256_cmpeq_epi16(used, _mm256_setzero_si256()));
    }
    __m128i codes = _mm_packus_epi16(_mm256_castsi256_si128(counts),
                                     _mm256_extracti128_si256(counts, 1));
    codes = _mm_shuffle_epi32(codes, 0xD8);
    return halves == 1 ? codes : _mm_min_epu8(codes, _mm_set1_epi8(15));
}

/* Stores every plane of each block, in order, so that the next overwrites those not needed. */
INLINE uint8_t *write_tile(size_t halves, __m256i planes[], uint8_t *codes, uint8_t *out) {
    __m128i code = find_codes(halves, planes);
    __m128i nibbles = _mm_maddubs_epi16(code, _mm_set1_epi16(0x1001));
    _mm_storel_epi64((void *)codes, _mm_packus_epi16(nibbles, nibbles));
    uint8_t starts[BLOCKS];
    size_t total = find_starts(halves == 1 ? code : planes_of_codes(code), starts);
    EACH(half, halves) transpose_words(planes + 8 * half);
    EACH(block, BLOCKS) EACH(half, halves) {
        __m256i lanes = planes[8 * half + block / 8 * 4 + block % 4];
        __m128i lane =
            block & 4 ? _mm256_extracti128_si256(lanes, 1) : _mm256_castsi256_si128(lanes);
        _mm_storeu_si128((void *)(out + 2 * (size_t)starts[block] + 16 * half), lane);
    }
    return out + 2 * total;
}

/* Saturated residuals, 127 and -128, are those with planes 1 to 7 all set. */
INLINE bool saturated(const __m256i planes[8]) {
    __m256i all = planes[1];
    EACH(k, 5) all &= planes[k + 2];
    return !_mm256_testz_si256(all, planes[7]);
}

INLINE uint8_t *encode_tiles(tile_input tile, size_t step, bitplane_storage storage, uint8_t *codes,
                             uint8_t *out) {
    __m256i seen = _mm256_setzero_si256();
    if (tile.count > 1) prefetch_next_band(tile.rows, tile.stride);
    for (size_t i = 0; i < tile.count; i++, codes += CODE_BYTES) {
        __m256i bytes[2 * ROWS], planes[16];
        EACH(line, 3) prefetch(out, 1024 + 64 * line);
        find_residuals(&tile, step, storage, 1, bytes, &seen);
        to_planes(1, bytes, planes);
        if (__builtin_expect(!saturated(planes), 1)) {
            out = write_tile(1, planes, codes, out);
        } else {
            /* Without this barrier the compiler spills every sample above, in case it gets here. */
            __asm__ volatile("" : "+r"(tile.rows), "+r"(tile.above));
            find_residuals(&tile, step, storage, 2, bytes, &seen);
            to_planes(2, bytes, planes);
            out = write_tile(2, planes, codes, out);
        }
        tile.rows += stored_bytes(storage, COLUMNS);
        tile.above += stored_bytes(storage, COLUMNS);
    }
    __m256i allowed = _mm256_set1_epi16((short)((1 << tile.format.bit_depth) - 1));
    return _mm256_testc_si256(allowed, seen) ? out : NULL;
}

INLINE uint8_t *encode_stored(tile_input tiles, bitplane_storage storage, uint8_t *codes,
                              uint8_t *planes) {
    return tiles.format.step == 1 ? encode_tiles(tiles, 1, storage, codes, planes)
                                  : encode_tiles(tiles, 2, storage, codes, planes);
}

AVX2 uint8_t *encode_tiles_avx2(tile_input tiles, uint8_t *codes, uint8_t *planes) {
    if (tiles.storage == STORAGE_UINT8) return encode_stored(tiles, STORAGE_UINT8, codes, planes);
    if (tiles.storage == STORAGE_UINT16) return encode_stored(tiles, STORAGE_UINT16, codes, planes);
    return encode_stored(tiles, STORAGE_PACKED10, codes, planes);
}
#endif
