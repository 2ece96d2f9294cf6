/* Frames to packets: strips, their bands, and the tiles at the edges. */
#include <string.h>

#include "packet.h"

typedef struct {
    bitplane_format format;
    const uint8_t *frame;
    bitplane_storage storage;
    bool avx2;
} encoder;

static void put_le(uint8_t *bytes, int count, size_t value) {
    for (int i = 0; i < count; i++) bytes[i] = (uint8_t)(value >> (8 * i));
}

/* Sample `place` of a packed group of four, which starts in the first of these bytes. */
static uint16_t unpack10(const uint8_t *bytes, size_t place) {
    return ((bytes[0] | bytes[1] << 8) >> (2 * place)) & 0x3FF;
}

/* A tile's worth of row `y` from column `x` on, with zeros beyond the frame. */
static void load_row(const encoder *e, size_t x, size_t y, uint16_t samples[restrict COLUMNS]) {
    size_t first = y * e->format.width + x;
    size_t count = y < e->format.height ? smaller(e->format.width - x, COLUMNS) : 0;
    if (e->storage == STORAGE_UINT16 && count == COLUMNS) {
        memcpy(samples, e->frame + 2 * first, 2 * COLUMNS);
        return;
    }
    memset(samples, 0, 2 * COLUMNS);
    if (e->storage == STORAGE_UINT8) {
        for (size_t i = 0; i < count; i++) samples[i] = e->frame[first + i];
    } else if (e->storage == STORAGE_UINT16) {
        for (size_t i = 0; i < count; i++) memcpy(samples + i, e->frame + 2 * (first + i), 2);
    } else if (first % 4 == 0 && count % 4 == 0) {
        for (size_t i = 0; i < count; i += 4) {
            const uint8_t *bytes = e->frame + (first + i) / 4 * 5;
            for (int k = 0; k < 4; k++) samples[i + k] = unpack10(bytes + k, k);
        }
    } else {
        for (size_t i = 0, index = first; i < count; i++, index++)
            samples[i] = unpack10(e->frame + index + index / 4, index % 4);
    }
}

/* A strip's first rows are predicted by its seed, which is their own top eight bits. */
static uint8_t *write_seed(const encoder *e, size_t top, uint8_t *out) {
    size_t width = e->format.width, shift = e->format.bit_depth - 8;
    for (size_t y = top; y < top + e->format.step; y++, out += width) {
        for (size_t x = 0; x < width; x += COLUMNS) {
            uint16_t samples[COLUMNS];
            load_row(e, x, y, samples);
            size_t count = smaller(width - x, COLUMNS);
            for (size_t i = 0; i < count; i++) out[x + i] = (uint8_t)(samples[i] >> shift);
        }
    }
    return out;
}

static uint16_t known_bits(const encoder *e, bool seeded) {
    return (uint16_t)(seeded ? 0xFF << (e->format.bit_depth - 8) : 0xFFFF);
}

/* Codes a copy of one tile, padded so that every residual beyond the frame is zero. */
static uint8_t *encode_copy(const encoder *e, size_t tile, size_t y, bool seeded, uint8_t *codes,
                            uint8_t *planes) {
    size_t step = e->format.step, x = tile * COLUMNS;
    uint16_t rows[2 + ROWS][COLUMNS];
    for (size_t i = 0; i < step; i++) {
        load_row(e, x, seeded ? y + i : y + i - step, rows[i]);
        for (size_t k = 0; k < COLUMNS; k++) rows[i][k] &= known_bits(e, seeded);
    }
    for (size_t i = 0; i < ROWS; i++) {
        if (y + i < e->format.height) load_row(e, x, y + i, rows[step + i]);
        else memcpy(rows[step + i], rows[i], sizeof rows[i]);
    }
    const uint8_t *bytes = (const uint8_t *)rows;
    tile_input input = {e->format, STORAGE_UINT16, .count = 1, .stride = sizeof rows[0],
                        .rows = bytes + step * sizeof rows[0], .above = bytes,
                        .above_mask = 0xFFFF};
#ifdef BITPLANE_AVX2
    if (e->avx2) return encode_tiles_avx2(input, codes, planes);
#endif
    return encode_tile_portable(input, codes, planes);
}

/* Codes as many tiles from `*tile` on as can be read in place, and moves `*tile` past them. */
static uint8_t *encode_in_place(const encoder *e, size_t *tile, size_t y, bool seeded,
                                uint8_t *codes, uint8_t *planes) {
#ifdef BITPLANE_AVX2
    size_t end = e->format.width / COLUMNS;
    if (!e->avx2 || y + ROWS > e->format.height || end == 0) return planes;
    if (e->storage == STORAGE_PACKED10) {
        /* Rows must start on a byte, and have bytes on either side. */
        if (e->format.width % 4 || (y == 0 && *tile == 0)) return planes;
        if (y + ROWS == e->format.height) end--;
    }
    if (*tile >= end) return planes;
    size_t stride = stored_bytes(e->storage, e->format.width);
    const uint8_t *rows = e->frame + y * stride + stored_bytes(e->storage, *tile * COLUMNS);
    tile_input input = {e->format, e->storage, .count = end - *tile, .stride = stride, .rows = rows,
                        .above = seeded ? rows : rows - e->format.step * stride,
                        .above_mask = known_bits(e, seeded)};
    *tile = end;
    return encode_tiles_avx2(input, codes, planes);
#else
    (void)e, (void)tile, (void)y, (void)seeded, (void)codes;
    return planes;
#endif
}

/* Returns the band's end, or NULL if a sample exceeds the bit depth. */
static uint8_t *encode_band(const encoder *e, size_t y, bool seeded, uint8_t *codes) {
    size_t tiles = tiles_across(e->format);
    uint8_t *planes = codes + tiles * CODE_BYTES;
    for (size_t tile = 0; planes && tile < tiles; tile++) {
        planes = encode_in_place(e, &tile, y, seeded, codes + tile * CODE_BYTES, planes);
        if (planes && tile < tiles)
            planes = encode_copy(e, tile, y, seeded, codes + tile * CODE_BYTES, planes);
    }
    return planes;
}

/* The first row of a band that has a sample beyond the bit depth. */
static size_t find_overflow(const encoder *e, size_t band) {
    for (size_t y = band; y < band + ROWS; y++) {
        for (size_t x = 0; x < e->format.width; x += COLUMNS) {
            uint16_t samples[COLUMNS];
            load_row(e, x, y, samples);
            for (size_t i = 0; i < COLUMNS; i++)
                if (samples[i] >> e->format.bit_depth) return y;
        }
    }
    return band;
}

bitplane_result bitplane_encode(bitplane_format format, uint32_t strip_rows, const uint8_t *frame,
                                bitplane_storage storage, uint8_t *packet, bool avx2) {
    memcpy(packet, MAGIC, sizeof MAGIC);
    packet[AT_VERSION] = BITPLANE_VERSION;
    put_le(packet + AT_WIDTH, 4, format.width);
    put_le(packet + AT_HEIGHT, 4, format.height);
    put_le(packet + AT_DEPTH, 1, format.bit_depth);
    put_le(packet + AT_STEP, 1, format.step);
    put_le(packet + AT_STRIP_ROWS, 2, strip_rows);

    const encoder e = {format, frame, storage, avx2};
    uint8_t *entry = packet + BITPLANE_HEADER_BYTES;
    uint8_t *strip = packet + first_strip_offset(format, strip_rows);
    for (size_t top = 0; top < format.height; top += strip_rows, entry += 4) {
        uint8_t *next = write_seed(&e, top, strip);
        for (size_t y = top; y < smaller(top + strip_rows, format.height); y += ROWS) {
            next = encode_band(&e, y, y == top, next);
            if (!next) return failure(BITPLANE_SAMPLE_TOO_LARGE, find_overflow(&e, y));
        }
        put_le(entry, 4, (size_t)(next - strip));
        strip = next;
    }
    return (bitplane_result){.size = (size_t)(strip - packet)};
}
