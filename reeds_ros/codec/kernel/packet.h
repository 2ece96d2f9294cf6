/* The layout of a packet, as the encoder and the decoder both need it. */
#ifndef REEDS_PACKET_H
#define REEDS_PACKET_H

#include "tiles.h"

enum { MAX_SIDE = 32768, MAX_PIXELS = 1 << 28 };

/* Offsets in the header. */
enum {
    AT_VERSION = 3, AT_WIDTH = 4, AT_HEIGHT = 8, AT_DEPTH = 12, AT_STEP = 13, AT_STRIP_ROWS = 14
};

static const uint8_t MAGIC[AT_VERSION] = {'R', 'B', 'P'};

static inline size_t divide_up(size_t total, size_t part) { return (total + part - 1) / part; }

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static inline size_t tiles_across(bitplane_format format) {
    return divide_up(format.width, COLUMNS);
}

static inline size_t first_strip_offset(bitplane_format format, uint32_t strip_rows) {
    return BITPLANE_HEADER_BYTES + 4 * divide_up(format.height, strip_rows);
}

static inline bitplane_result failure(bitplane_status status, size_t row) {
    return (bitplane_result){.status = status, .row = (uint32_t)row};
}

#endif
