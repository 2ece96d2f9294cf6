/* The work on tiles, of which there is a portable and an AVX2 version with the same results.
 * A column of a tile is eight samples, so its planes are bytes, and turning rows into planes takes
 * only the same few operations on every column. */
#ifndef REEDS_TILES_H
#define REEDS_TILES_H

#include "bitplane.h"

#if defined(__x86_64__) && defined(__GNUC__)
#define BITPLANE_AVX2 1
#endif

enum {
    ROWS = 8,
    COLUMNS = 32,
    BLOCKS = COLUMNS / 2,
    CODE_BYTES = BLOCKS / 2,
    OVERRUN = 32, /* bytes past the last plane that may be written, or read by AVX2 */
};

/* Whole tiles, side by side. Packed rows are read from six bytes before to six after. */
typedef struct {
    bitplane_format format;
    bitplane_storage storage;
    size_t count;
    size_t stride;        /* bytes from one row to the next */
    const uint8_t *rows;
    const uint8_t *above; /* the `step` rows that predict the first ones ... */
    uint16_t above_mask;  /* ... and the bits of them that the decoder will know */
} tile_input;

/* The last rows decoded in one tile's columns, shifted to fill sixteen bits. */
typedef struct {
    uint16_t rows[2][COLUMNS];
} tile_state;

typedef struct {
    bitplane_format format;
    bitplane_storage storage;
    size_t count;
    size_t stride;
    uint8_t *rows;
    tile_state *states;
} tile_output;

/* Return the end of the planes, or NULL if a sample exceeds the bit depth. The portable encoder
 * takes one tile of UINT16. */
uint8_t *encode_tile_portable(tile_input tile, uint8_t *codes, uint8_t *planes);
uint8_t *encode_tiles_avx2(tile_input tiles, uint8_t *codes, uint8_t *planes);

/* Return the end of the planes, which the caller has checked to exist. */
const uint8_t *decode_tiles_portable(tile_output tiles, const uint8_t *codes,
                                     const uint8_t *planes);
const uint8_t *decode_tiles_avx2(tile_output tiles, const uint8_t *codes, const uint8_t *planes);

/* Four bits cannot tell seventeen counts apart, so fifteen planes are stored as sixteen. */
static inline unsigned planes_of(unsigned code) { return code + (code == 15); }

static inline unsigned code_of(unsigned planes) { return planes - (planes == 16); }

/* The bytes that `count` samples take, which for PACKED10 must be a multiple of four. */
static inline size_t stored_bytes(bitplane_storage storage, size_t count) {
    return storage == STORAGE_UINT8 ? count : storage == STORAGE_UINT16 ? 2 * count : count / 4 * 5;
}

#endif
