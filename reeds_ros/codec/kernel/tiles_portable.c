/* Tiles in plain C, for any byte order. Inner loops run along a row, so that they vectorise. */
#include <string.h>

#include "tiles.h"

static inline void swap_bits(uint8_t bytes[ROWS][COLUMNS], int distance, uint8_t mask) {
    for (int row = 0; row < ROWS; row++) {
        if (row & distance) continue;
        for (int x = 0; x < COLUMNS; x++) {
            uint8_t swap = ((bytes[row][x] >> distance) ^ bytes[row + distance][x]) & mask;
            bytes[row][x] ^= (uint8_t)(swap << distance);
            bytes[row + distance][x] ^= swap;
        }
    }
}

/* Transposes each column as an 8x8 matrix of bits: rows become planes, and planes rows. */
static void transpose(uint8_t bytes[ROWS][COLUMNS]) {
    swap_bits(bytes, 4, 0x0F);
    swap_bits(bytes, 2, 0x33);
    swap_bits(bytes, 1, 0x55);
}

/* The low and the high byte of each zigzagged residual, and their OR by column. */
static bool find_residuals(tile_input tile, uint8_t bytes[2 * ROWS][COLUMNS],
                           uint16_t used[restrict COLUMNS]) {
    uint16_t mask = (uint16_t)((1u << tile.format.bit_depth) - 1), half = mask / 2 + 1, seen = 0;
    size_t step = tile.format.step;
    for (size_t row = 0; row < ROWS; row++) {
        uint16_t samples[COLUMNS], above[COLUMNS], known = row < step ? tile.above_mask : mask;
        memcpy(samples, tile.rows + row * tile.stride, sizeof samples);
        memcpy(above,
               row < step ? tile.above + row * tile.stride : tile.rows + (row - step) * tile.stride,
               sizeof above);
        for (int x = 0; x < COLUMNS; x++) {
            uint16_t residual = (uint16_t)(samples[x] - (above[x] & known));
            uint16_t zigzag = ((residual << 1) ^ (residual & half ? 0xFFFF : 0)) & mask;
            bytes[row][x] = (uint8_t)zigzag;
            bytes[ROWS + row][x] = (uint8_t)(zigzag >> 8);
            used[x] |= zigzag;
            seen |= samples[x];
        }
    }
    return seen <= mask;
}

uint8_t *encode_tile_portable(tile_input tile, uint8_t *codes, uint8_t *planes) {
    uint8_t bytes[2 * ROWS][COLUMNS];
    uint16_t used[COLUMNS] = {0}, any = 0;
    if (!find_residuals(tile, bytes, used)) return NULL;
    for (int x = 0; x < COLUMNS; x++) any |= used[x];
    transpose(bytes);
    if (any > 0xFF) transpose(bytes + ROWS);
    memset(codes, 0, CODE_BYTES);
    for (int block = 0; block < BLOCKS; block++) {
        unsigned both = used[2 * block] | used[2 * block + 1];
        unsigned code = code_of(31 - (unsigned)__builtin_clz(2 * both + 1));
        for (int k = 0; k < 8; k++) memcpy(planes + 2 * k, &bytes[k][2 * block], 2);
        if (code > 8)
            for (int k = 8; k < 16; k++) memcpy(planes + 2 * k, &bytes[k][2 * block], 2);
        planes += 2 * planes_of(code);
        codes[block / 2] |= (uint8_t)(code << (4 * (block % 2)));
    }
    return planes;
}

static const uint8_t *read_residuals(const uint8_t *codes, const uint8_t *planes,
                                     uint8_t bytes[2 * ROWS][COLUMNS]) {
    bool wide = false;
    memset(bytes, 0, 2 * ROWS * COLUMNS);
    for (int block = 0; block < BLOCKS; block++) {
        unsigned count = planes_of(codes[block / 2] >> (4 * (block % 2)) & 15);
        for (unsigned k = 0; k < count; k++, planes += 2) memcpy(&bytes[k][2 * block], planes, 2);
        wide |= count > 8;
    }
    transpose(bytes);
    if (wide) transpose(bytes + ROWS);
    return planes;
}

const uint8_t *decode_tiles_portable(tile_output tiles, const uint8_t *codes,
                                     const uint8_t *planes) {
    uint16_t scale = (uint16_t)(1u << (16 - tiles.format.bit_depth));
    for (size_t tile = 0; tile < tiles.count; tile++) {
        uint8_t bytes[2 * ROWS][COLUMNS];
        planes = read_residuals(codes + tile * CODE_BYTES, planes, bytes);
        uint8_t *restrict out = tiles.rows + stored_bytes(tiles.storage, tile * COLUMNS);
        for (size_t row = 0; row < ROWS; row++, out += tiles.stride) {
            uint16_t *restrict samples = tiles.states[tile].rows[row & (tiles.format.step - 1)];
            for (int x = 0; x < COLUMNS; x++) {
                uint16_t zigzag = (uint16_t)(bytes[row][x] | bytes[ROWS + row][x] << 8);
                samples[x] += (uint16_t)((uint16_t)((zigzag >> 1) ^ -(zigzag & 1)) * scale);
            }
            if (tiles.storage == STORAGE_UINT16) memcpy(out, samples, 2 * COLUMNS);
            else for (int x = 0; x < COLUMNS; x++) out[x] = (uint8_t)(samples[x] >> 8);
        }
    }
    return planes;
}
