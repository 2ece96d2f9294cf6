/* The work on one row, of which there is a portable and an AVX2 version with the same results. */
#ifndef REEDS_ROWS_H
#define REEDS_ROWS_H

#include "bitplane.h"

#if defined(__x86_64__) && defined(__GNUC__)
#define BITPLANE_AVX2 1
#endif

enum {
    BLOCK = 16,       /* samples that share a plane count */
    PAIR = 2 * BLOCK, /* samples that share a byte of codes */
    OVERRUN = 32,     /* bytes past a row's planes that AVX2 may read or write */
};

typedef struct {
    bitplane_format format;
    size_t pairs;
    uint16_t *samples;     /* unshifted, in whole pairs */
    const uint16_t *above; /* likewise, and readable for `step` samples beyond either end */
} row_context;

typedef struct {
    /* Fills `samples` from row `y` of a frame, and returns the OR of them all. */
    uint32_t (*load)(const row_context *row, const uint8_t *frame, bitplane_storage storage,
                     size_t y);
    /* Returns the end of the planes. `upcoming` is input to prefetch, `stride` bytes a pair. */
    uint8_t *(*encode)(const row_context *row, uint8_t *codes, uint8_t *planes, uintptr_t upcoming,
                       size_t stride);
    /* Fills `samples` and the frame's row `out`. The caller has checked that the planes exist. */
    void (*decode)(const row_context *row, const uint8_t *codes, const uint8_t *planes,
                   uint8_t *out, bitplane_storage storage);
} row_coder;

extern const row_coder portable_rows, avx2_rows;

/* Four bits cannot tell seventeen counts apart, so fifteen planes are stored as sixteen. */
static inline unsigned planes_of(unsigned code) { return code + (code == 15); }

static inline unsigned code_of(unsigned planes) { return planes - (planes == 16); }

static inline uint16_t predict(const uint16_t *above, size_t step) {
    uint16_t sides = (uint16_t)((*(above - step) + above[step] + 1) >> 1);
    return (uint16_t)((sides + *above + 1) >> 1);
}

/* Portable load and store of columns `from` to `to`, which AVX2 uses for the ends of a row. */
uint32_t load_columns(const row_context *row, const uint8_t *frame, bitplane_storage storage,
                      size_t y, size_t from, size_t to);
void store_columns(const row_context *row, uint8_t *out, bitplane_storage storage, size_t from,
                   size_t to);

#endif
