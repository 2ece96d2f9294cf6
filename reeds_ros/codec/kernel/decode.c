/* Packets to frames. Every check on untrusted bytes is in this file. */
#include <stdlib.h>
#include <string.h>

#include "packet.h"

typedef struct {
    bitplane_format format;
    uint8_t *frame;
    bitplane_storage storage;
    bool avx2;
    const uint8_t *packet_end;
    tile_state *states;
} decoder;

static uint32_t get_le(const uint8_t *bytes, int count) {
    uint32_t value = 0;
    while (count--) value = value << 8 | bytes[count];
    return value;
}

bitplane_format bitplane_read_format(const uint8_t *header) {
    return (bitplane_format){get_le(header + AT_WIDTH, 4), get_le(header + AT_HEIGHT, 4),
                             header[AT_DEPTH], header[AT_STEP]};
}

static void read_seed(const decoder *d, const uint8_t *seed) {
    size_t width = d->format.width;
    memset(d->states, 0, tiles_across(d->format) * sizeof *d->states);
    for (size_t row = 0; row < d->format.step; row++, seed += width) {
        for (size_t x = 0; x < width; x += COLUMNS) {
            uint16_t *restrict samples = d->states[x / COLUMNS].rows[row];
            size_t count = smaller(width - x, COLUMNS);
            for (size_t i = 0; i < count; i++) samples[i] = (uint16_t)(seed[x + i] << 8);
        }
    }
}

/* The bytes of planes that some codes call for, or SIZE_MAX if one exceeds the bit depth. */
static size_t plane_bytes(const uint8_t *codes, size_t size, uint32_t bit_depth) {
    size_t planes = 0;
    uint8_t largest = 0;
    for (size_t start = 0; start < size; start += 1024) {
        uint16_t sum = 0; /* narrow, so that the loop vectorises well */
        for (size_t i = start; i < smaller(start + 1024, size); i++) {
            uint8_t first = codes[i] & 15, second = codes[i] >> 4;
            sum += (uint8_t)(planes_of(first) + planes_of(second));
            largest = first > largest ? first : largest;
            largest = second > largest ? second : largest;
        }
        planes += sum;
    }
    return largest > bit_depth ? SIZE_MAX : 2 * planes;
}

static const uint8_t *decode_tiles(bool avx2, tile_output tiles, const uint8_t *codes,
                                   const uint8_t *planes) {
#ifdef BITPLANE_AVX2
    if (avx2) return decode_tiles_avx2(tiles, codes, planes);
#endif
    (void)avx2;
    return decode_tiles_portable(tiles, codes, planes);
}

/* Whole tiles go straight into the frame, and those at its edges by way of a copy. */
static void decode_band(const decoder *d, bool avx2, size_t y, const uint8_t *codes,
                        const uint8_t *planes) {
    size_t stride = stored_bytes(d->storage, d->format.width);
    size_t rows = smaller(d->format.height - y, ROWS);
    size_t whole = rows == ROWS ? d->format.width / COLUMNS : 0;
    uint8_t *band = d->frame + y * stride;
    tile_output direct = {d->format, d->storage, whole, stride, band, d->states};
    planes = decode_tiles(avx2, direct, codes, planes);
    for (size_t tile = whole; tile < tiles_across(d->format); tile++) {
        uint8_t copy[ROWS * 2 * COLUMNS];
        tile_output edge = {d->format, d->storage, 1, 2 * COLUMNS, copy, d->states + tile};
        planes = decode_tiles(avx2, edge, codes + tile * CODE_BYTES, planes);
        size_t offset = stored_bytes(d->storage, tile * COLUMNS);
        size_t size = smaller(stride - offset, stored_bytes(d->storage, COLUMNS));
        for (size_t row = 0; row < rows; row++)
            memcpy(band + row * stride + offset, copy + row * edge.stride, size);
    }
}

static bitplane_result decode_strip(const decoder *d, const uint8_t *next, const uint8_t *end,
                                    size_t top, size_t bottom) {
    size_t seed_size = (size_t)d->format.step * d->format.width;
    if ((size_t)(end - next) < seed_size) return failure(BITPLANE_BAD_STRIP, top);
    read_seed(d, next);
    next += seed_size;
    /* A copy, so that the codes that were checked are those used, even from shared memory. */
    uint8_t codes[MAX_SIDE / COLUMNS * CODE_BYTES];
    size_t codes_size = tiles_across(d->format) * CODE_BYTES;
    for (size_t y = top; y < bottom; y += ROWS) {
        if ((size_t)(end - next) < codes_size) return failure(BITPLANE_BAD_STRIP, top);
        memcpy(codes, next, codes_size);
        const uint8_t *planes = next + codes_size;
        size_t planes_size = plane_bytes(codes, codes_size, d->format.bit_depth);
        if ((size_t)(end - planes) < planes_size) return failure(BITPLANE_BAD_STRIP, top);
        next = planes + planes_size;
        decode_band(d, d->avx2 && d->packet_end - next >= OVERRUN, y, codes, planes);
    }
    return next == end ? (bitplane_result){0} : failure(BITPLANE_BAD_STRIP, top);
}

static bitplane_result decode_strips(const decoder *d, const uint8_t *packet, size_t size) {
    uint32_t strip_rows = get_le(packet + AT_STRIP_ROWS, 2);
    if (!bitplane_strip_rows_are_valid(strip_rows)) return failure(BITPLANE_BAD_STRIP_TABLE, 0);
    size_t offset = first_strip_offset(d->format, strip_rows);
    if (size < offset) return failure(BITPLANE_BAD_STRIP_TABLE, 0);
    const uint8_t *entry = packet + BITPLANE_HEADER_BYTES;
    for (size_t top = 0; top < d->format.height; top += strip_rows, entry += 4) {
        size_t strip_size = get_le(entry, 4);
        if (size - offset < strip_size) return failure(BITPLANE_BAD_STRIP_TABLE, 0);
        bitplane_result result = decode_strip(d, packet + offset, packet + offset + strip_size, top,
                                              smaller(top + strip_rows, d->format.height));
        if (result.status) return result;
        offset += strip_size;
    }
    return offset == size ? (bitplane_result){0} : failure(BITPLANE_BAD_STRIP_TABLE, 0);
}

bitplane_result bitplane_decode(bitplane_format format, const uint8_t *packet, size_t size,
                                uint8_t *frame, bitplane_storage storage, bool avx2) {
    if (size < BITPLANE_HEADER_BYTES || memcmp(packet, MAGIC, sizeof MAGIC))
        return failure(BITPLANE_NOT_BITPLANE, 0);
    if (packet[AT_VERSION] != BITPLANE_VERSION) return failure(BITPLANE_OTHER_VERSION, 0);
    bitplane_format stored = bitplane_read_format(packet);
    if (memcmp(&stored, &format, sizeof format)) return failure(BITPLANE_OTHER_FORMAT, 0);
    tile_state *states = aligned_alloc(64, tiles_across(format) * sizeof *states);
    if (!states) return failure(BITPLANE_NO_MEMORY, 0);
    const decoder d = {format, frame, storage, avx2, packet + size, states};
    bitplane_result result = decode_strips(&d, packet, size);
    free(states);
    return result;
}
