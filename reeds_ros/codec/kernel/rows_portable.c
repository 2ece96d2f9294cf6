/* Rows in plain C, for any byte order. The loops are simple so that compilers vectorise them. */
#include <string.h>

#include "rows.h"

/* Transposes an 8x8 matrix of bits, a byte to a row. */
static inline uint64_t transpose(uint64_t bits) {
    uint64_t swap = (bits ^ (bits >> 7)) & 0x00AA00AA00AA00AA;
    bits ^= swap ^ (swap << 7);
    swap = (bits ^ (bits >> 14)) & 0x0000CCCC0000CCCC;
    bits ^= swap ^ (swap << 14);
    swap = (bits ^ (bits >> 28)) & 0x00000000F0F0F0F0;
    return bits ^ swap ^ (swap << 28);
}

static inline uint64_t little_endian(uint64_t word) {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return __builtin_bswap64(word);
#else
    return word;
#endif
}

/* Transposes each half of sixteen bytes. */
static inline void transpose_halves(uint8_t bytes[BLOCK]) {
    uint64_t halves[2];
    memcpy(halves, bytes, BLOCK);
    for (int i = 0; i < 2; i++) halves[i] = little_endian(transpose(little_endian(halves[i])));
    memcpy(bytes, halves, BLOCK);
}

uint32_t load_columns(const row_context *row, const uint8_t *frame, bitplane_storage storage,
                      size_t y, size_t from, size_t to) {
    uint16_t *restrict samples = row->samples;
    size_t first = y * row->format.width;
    uint16_t seen = 0;
    if (storage == STORAGE_UINT8) {
        for (size_t x = from; x < to; x++) seen |= samples[x] = frame[first + x];
    } else if (storage == STORAGE_UINT16) {
        memcpy(samples + from, frame + 2 * (first + from), 2 * (to - from));
        for (size_t x = from; x < to; x++) seen |= samples[x];
    } else {
        for (size_t x = from; x < to; x++) {
            size_t index = first + x;
            const uint8_t *bytes = frame + index + index / 4;
            seen |= samples[x] = ((bytes[0] | bytes[1] << 8) >> (2 * (index % 4))) & 0x3FF;
        }
    }
    return seen;
}

void store_columns(const row_context *row, uint8_t *restrict out, bitplane_storage storage,
                   size_t from, size_t to) {
    const uint16_t *restrict samples = row->samples;
    uint16_t scale = (uint16_t)(1u << (16 - row->format.bit_depth));
    if (storage == STORAGE_UINT8) {
        for (size_t x = from; x < to; x++) out[x] = (uint16_t)(samples[x] * scale) >> 8;
    } else {
        for (size_t x = from; x < to; x++) {
            uint16_t shifted = (uint16_t)(samples[x] * scale);
            memcpy(out + 2 * x, &shifted, 2);
        }
    }
}

static uint32_t load_row(const row_context *row, const uint8_t *frame, bitplane_storage storage,
                         size_t y) {
    return load_columns(row, frame, storage, y, 0, row->format.width);
}

/* Writes eight or sixteen planes, and returns the code that says how many of them count. */
static inline unsigned encode_block(const uint16_t *samples, const uint16_t *above,
                                    bitplane_format format, uint8_t *planes) {
    uint16_t mask = (uint16_t)((1u << format.bit_depth) - 1), half = mask / 2 + 1, seen = 0;
    uint16_t zigzag[BLOCK];
#pragma GCC unroll 1
    for (int i = 0; i < BLOCK; i++) {
        uint16_t residual = (uint16_t)(samples[i] - predict(above + i, format.step));
        seen |= zigzag[i] = ((residual << 1) ^ (residual & half ? 0xFFFF : 0)) & mask;
    }
    unsigned count = 31 - (unsigned)__builtin_clz(2u * seen + 1);
    for (unsigned first = 0; first < count; first += 8) {
        uint8_t bytes[BLOCK];
        for (int i = 0; i < BLOCK; i++) bytes[i] = (uint8_t)(zigzag[i] >> first);
        transpose_halves(bytes);
        for (int k = 0; k < 8; k++, planes += 2) planes[0] = bytes[k], planes[1] = bytes[8 + k];
    }
    return code_of(count);
}

static uint8_t *encode_row(const row_context *row, uint8_t *codes, uint8_t *planes,
                           uintptr_t upcoming, size_t stride) {
    const row_context r = *row;
    for (size_t pair = 0; pair < r.pairs; pair++) {
        __builtin_prefetch((const void *)(upcoming + pair * stride));
        unsigned both = 0;
        for (size_t half = 0; half < 2; half++) {
            size_t x = pair * PAIR + half * BLOCK;
            unsigned code = encode_block(r.samples + x, r.above + x, r.format, planes);
            planes += 2 * planes_of(code);
            both |= code << (4 * half);
        }
        codes[pair] = (uint8_t)both;
    }
    return planes;
}

/* One byte of each of a block's values, from up to eight planes. */
static inline void gather_planes(const uint8_t *planes, unsigned count, uint8_t bytes[BLOCK]) {
    uint64_t halves[2] = {0, 0};
    for (unsigned k = count; k-- > 0;) {
        halves[0] = halves[0] << 8 | planes[2 * k];
        halves[1] = halves[1] << 8 | planes[2 * k + 1];
    }
    for (int i = 0; i < 2; i++) halves[i] = little_endian(transpose(halves[i]));
    memcpy(bytes, halves, BLOCK);
}

static void decode_row(const row_context *row, const uint8_t *codes, const uint8_t *planes,
                       uint8_t *out, bitplane_storage storage) {
    uint16_t *restrict samples = row->samples;
    const uint16_t *restrict above = row->above;
    size_t pairs = row->pairs, step = row->format.step;
    for (size_t block = 0; block < 2 * pairs; block++) {
        unsigned count = planes_of(codes[block / 2] >> (4 * (block % 2)) & 15);
        uint8_t low[BLOCK], high[BLOCK] = {0};
        gather_planes(planes, count < 8 ? count : 8, low);
        if (count > 8) gather_planes(planes + 16, count - 8, high);
        for (int i = 0; i < BLOCK; i++) samples[block * BLOCK + i] = low[i] | high[i] << 8;
        planes += 2 * count;
    }
    uint16_t mask = (uint16_t)((1u << row->format.bit_depth) - 1);
    for (size_t x = 0; x < pairs * PAIR; x++) {
        uint16_t residual = (uint16_t)((samples[x] >> 1) ^ -(samples[x] & 1));
        samples[x] = (predict(above + x, step) + residual) & mask;
    }
    store_columns(row, out, storage, 0, row->format.width);
}

const row_coder portable_rows = {load_row, encode_row, decode_row};
