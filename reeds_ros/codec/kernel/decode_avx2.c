/* Decodes tiles with AVX2, straight into the frame. */
#include "tiles.h"

#ifdef BITPLANE_AVX2
#include "avx2.h"

/* The plane count of each block, a byte each. */
INLINE __m128i read_counts(const uint8_t *codes) {
    __m128i nibbles = _mm_loadl_epi64((const void *)codes);
    __m128i bytes = _mm_unpacklo_epi8(nibbles, _mm_srli_epi16(nibbles, 4));
    return planes_of_codes(bytes & _mm_set1_epi8(15));
}

/* The residuals' bytes by row: low, then high. Returns the end of the tile's planes. */
INLINE const uint8_t *read_tile(size_t halves, __m128i counts, const uint8_t *in, __m256i bytes[]) {
    uint8_t starts[BLOCKS];
    size_t total = find_starts(counts, starts);
    __m256i planes[16];
    EACH(i, 8) EACH(half, halves) {
        const uint8_t *low = in + 2 * (size_t)starts[i / 4 * 8 + i % 4] + 16 * half;
        const uint8_t *high = in + 2 * (size_t)starts[i / 4 * 8 + i % 4 + 4] + 16 * half;
        planes[8 * half + i] = _mm256_inserti128_si256(
            _mm256_castsi128_si256(_mm_loadu_si128((const void *)low)),
            _mm_loadu_si128((const void *)high), 1);
    }
    EACH(half, halves) transpose_words(planes + 8 * half);
    /* What was loaded beyond a block's count belongs to the next. */
    __m256i words = _mm256_cvtepu8_epi16(_mm_shuffle_epi32(counts, 0xD8));
    EACH(k, 8 * halves) planes[k] &= _mm256_cmpgt_epi16(words, _mm256_set1_epi16((short)k));
    EACH(k, 8 * halves - 1) bytes[k] = planes[k + 1] ^ planes[0];
    bytes[8 * halves - 1] = planes[0];
    EACH(half, halves) transpose_bits(bytes + ROWS * half);
    return in + 2 * total;
}

INLINE __m256i unpack(__m256i low, __m256i high, size_t side) {
    return side ? _mm256_unpackhi_epi8(low, high) : _mm256_unpacklo_epi8(low, high);
}

/* Samples stay at the top of their words, where sums wrap as the format says. */
INLINE void write_rows(const tile_output *tile, size_t step, bitplane_storage storage,
                       size_t halves, const __m256i bytes[]) {
    const int factor = 1 << (16 - tile->format.bit_depth);
    const __m256i scale = _mm256_set1_epi16((short)factor);
    /* In two bytes that add up to it, so that one instruction extends a sign and scales. */
    const __m256i split_scale = _mm256_set1_epi16((short)(factor / 2 << 8 | (factor + 1) / 2));
    __m256i last[2][2];
    EACH(row, step) EACH(side, 2) last[row][side] = load(tile->states->rows[row] + 16 * side);
    uint8_t *out = tile->rows;
    EACH(row, ROWS) {
        __m256i *samples = last[row % step];
        EACH(side, 2) {
            __m256i words = unpack(bytes[row], bytes[ROWS * (halves - 1) + row], side);
            __m256i residual = halves == 1 ? _mm256_maddubs_epi16(split_scale, words)
                                           : _mm256_mullo_epi16(words, scale);
            samples[side] = _mm256_add_epi16(samples[side], residual);
        }
        prefetch(out, AHEAD);
        if (storage == STORAGE_UINT16) {
            EACH(side, 2) store(out + 32 * side, samples[side]);
        } else {
            __m256i top = _mm256_packus_epi16(_mm256_srli_epi16(samples[0], 8),
                                              _mm256_srli_epi16(samples[1], 8));
            store(out, swap_middle_quarters(top));
        }
        out += tile->stride;
    }
    EACH(row, step) EACH(side, 2) store(tile->states->rows[row] + 16 * side, last[row][side]);
}

INLINE const uint8_t *decode_tiles(tile_output tile, size_t step, bitplane_storage storage,
                                   const uint8_t *codes, const uint8_t *in) {
    if (tile.count > 1) prefetch_next_band(tile.rows, tile.stride);
    for (size_t i = 0; i < tile.count; i++, codes += CODE_BYTES) {
        __m256i bytes[2 * ROWS];
        __m128i counts = read_counts(codes);
        EACH(line, 3) prefetch(in, 2048 + 64 * line);
        if (__builtin_expect(!_mm_movemask_epi8(_mm_cmpgt_epi8(counts, _mm_set1_epi8(8))), 1)) {
            in = read_tile(1, counts, in, bytes);
            write_rows(&tile, step, storage, 1, bytes);
        } else {
            in = read_tile(2, counts, in, bytes);
            write_rows(&tile, step, storage, 2, bytes);
        }
        tile.rows += stored_bytes(storage, COLUMNS);
        tile.states++;
    }
    return in;
}

INLINE const uint8_t *decode_stored(tile_output tiles, bitplane_storage storage,
                                    const uint8_t *codes, const uint8_t *planes) {
    return tiles.format.step == 1 ? decode_tiles(tiles, 1, storage, codes, planes)
                                  : decode_tiles(tiles, 2, storage, codes, planes);
}

AVX2 const uint8_t *decode_tiles_avx2(tile_output tiles, const uint8_t *codes,
                                      const uint8_t *planes) {
    return tiles.storage == STORAGE_UINT8 ? decode_stored(tiles, STORAGE_UINT8, codes, planes)
                                          : decode_stored(tiles, STORAGE_UINT16, codes, planes);
}
#endif
