/* Packets and strips. Every check on untrusted bytes is in this file. */
#include <stdlib.h>
#include <string.h>

#include "rows.h"

enum { MAX_SIDE = 32768, MAX_PIXELS = 1 << 28, MARGIN = 32 };

static const uint8_t MAGIC[3] = {'R', 'B', 'P'};

/* The row being coded and the `step` rows before it, which stay in the first-level cache. */
typedef struct {
    row_context row;
    uint16_t *memory;
    size_t stride;
} window;

static uint32_t get_le(const uint8_t *bytes, int count) {
    uint32_t value = 0;
    while (count--) value = value << 8 | bytes[count];
    return value;
}

static void put_le(uint8_t *bytes, int count, uint32_t value) {
    for (int i = 0; i < count; i++) bytes[i] = (uint8_t)(value >> (8 * i));
}

static size_t divide_up(size_t total, size_t part) { return (total + part - 1) / part; }

static uint32_t strip_end(bitplane_format format, uint32_t top, uint32_t strip_rows) {
    return format.height - top < strip_rows ? format.height : top + strip_rows;
}

static bitplane_result failure(bitplane_status status, uint32_t row) {
    return (bitplane_result){.status = status, .row = row};
}

static const row_coder *choose_coder(bool avx2) {
#ifdef BITPLANE_AVX2
    if (avx2) return &avx2_rows;
#endif
    (void)avx2;
    return &portable_rows;
}

static size_t window_bytes(const window *w) { return 2 * w->stride * (w->row.format.step + 1); }

static bool open_window(window *w, bitplane_format format) {
    w->row = (row_context){.format = format, .pairs = divide_up(format.width, PAIR)};
    w->stride = w->row.pairs * PAIR + 2 * MARGIN;
    w->memory = aligned_alloc(64, window_bytes(w));
    return w->memory != NULL;
}

/* Moves to row `index` of a strip, and gives the row that predicts it its edges. */
static void move_window(window *w, uint32_t index) {
    size_t step = w->row.format.step, width = w->row.format.width;
    if (index == 0) memset(w->memory, 0, window_bytes(w));
    uint16_t *above = w->memory + (index + 1) % (step + 1) * w->stride + MARGIN;
    for (size_t i = 0; i < step; i++) {
        *(above - step + i) = above[i];
        above[width + i] = *(above + width + i - step);
    }
    w->row.above = above;
    w->row.samples = w->memory + index % (step + 1) * w->stride + MARGIN;
}

bool bitplane_has_avx2(void) {
#ifdef BITPLANE_AVX2
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

bool bitplane_format_is_valid(bitplane_format f) {
    return f.width >= 1 && f.width <= MAX_SIDE && f.height >= 1 && f.height <= MAX_SIDE &&
           f.width * f.height <= MAX_PIXELS && f.bit_depth >= 8 && f.bit_depth <= 16 &&
           (f.step == 1 || f.step == 2);
}

size_t bitplane_frame_bytes(bitplane_format format, bitplane_storage storage) {
    size_t count = (size_t)format.width * format.height;
    if (storage == STORAGE_PACKED10) return count + divide_up(count, 4);
    return storage == STORAGE_UINT16 ? 2 * count : count;
}

size_t bitplane_packet_capacity(bitplane_format format, uint32_t strip_rows) {
    size_t pair_bytes = 1 + 4 * planes_of(code_of(format.bit_depth));
    return BITPLANE_HEADER_BYTES + 4 * divide_up(format.height, strip_rows) +
           format.height * divide_up(format.width, PAIR) * pair_bytes + OVERRUN;
}

static bitplane_result encode_strip(window *w, const row_coder *coder, const uint8_t *frame,
                                    bitplane_storage storage, uint32_t top, uint32_t end,
                                    uint8_t *strip) {
    const row_context *row = &w->row;
    size_t stride = bitplane_frame_bytes((bitplane_format){.width = PAIR, .height = 1}, storage);
    uint8_t *next = strip;
    for (uint32_t y = top; y < end; y++) {
        move_window(w, y - top);
        if (coder->load(row, frame, storage, y) >> row->format.bit_depth)
            return failure(BITPLANE_SAMPLE_TOO_LARGE, y);
        /* Padding equal to its prediction costs no planes. */
        for (size_t x = row->format.width; x < row->pairs * PAIR; x++)
            row->samples[x] = predict(row->above + x, row->format.step);
        size_t next_row = (size_t)((uint64_t)(y + 1) * row->format.width * stride / PAIR);
        next = coder->encode(row, next, next + row->pairs, (uintptr_t)frame + next_row, stride);
    }
    return (bitplane_result){.size = (size_t)(next - strip)};
}

bitplane_result bitplane_encode(bitplane_format format, uint32_t strip_rows, const uint8_t *frame,
                                bitplane_storage storage, uint8_t *packet, bool avx2) {
    window w;
    if (!open_window(&w, format)) return failure(BITPLANE_NO_MEMORY, 0);
    memcpy(packet, MAGIC, sizeof MAGIC);
    packet[3] = BITPLANE_VERSION;
    put_le(packet + 4, 4, format.width);
    put_le(packet + 8, 4, format.height);
    packet[12] = (uint8_t)format.bit_depth;
    packet[13] = (uint8_t)format.step;
    put_le(packet + 14, 2, strip_rows);

    uint8_t *entry = packet + BITPLANE_HEADER_BYTES;
    size_t size = BITPLANE_HEADER_BYTES + 4 * divide_up(format.height, strip_rows);
    bitplane_result result = {0};
    for (uint32_t top = 0; top < format.height && !result.status; top += strip_rows, entry += 4) {
        result = encode_strip(&w, choose_coder(avx2), frame, storage, top,
                              strip_end(format, top, strip_rows), packet + size);
        put_le(entry, 4, (uint32_t)result.size);
        size += result.size;
    }
    free(w.memory);
    result.size = size;
    return result;
}

bitplane_format bitplane_read_format(const uint8_t *header) {
    return (bitplane_format){get_le(header + 4, 4), get_le(header + 8, 4), header[12], header[13]};
}

/* The bytes of planes that a row's codes call for, or SIZE_MAX if one exceeds the bit depth. */
static size_t plane_bytes(const uint8_t *codes, size_t pairs, uint32_t bit_depth) {
    uint16_t planes = 0; /* at most 32 for each of 1024 pairs */
    uint8_t largest = 0;
    for (size_t i = 0; i < pairs; i++) {
        uint8_t first = codes[i] & 15, second = codes[i] >> 4;
        planes += (uint8_t)(first + (first == 15) + second + (second == 15));
        largest = first > largest ? first : largest;
        largest = second > largest ? second : largest;
    }
    return largest > bit_depth ? SIZE_MAX : 2 * (size_t)planes;
}

/* Decodes the `size` bytes at `next`, after which the packet has `spare` more. */
static bitplane_result decode_strip(window *w, bool avx2, const uint8_t *next, size_t size,
                                    size_t spare, uint32_t top, uint32_t end, uint8_t *frame,
                                    bitplane_storage storage) {
    const row_context *row = &w->row;
    size_t row_bytes = (size_t)row->format.width * (storage == STORAGE_UINT16 ? 2 : 1);
    /* A copy, so that the codes that were checked are those used, even from shared memory. */
    uint8_t codes[MAX_SIDE / PAIR] = {0};
    for (uint32_t y = top; y < end; y++) {
        if (size < row->pairs) return failure(BITPLANE_BAD_ROW, y);
        memcpy(codes, next, row->pairs);
        next += row->pairs, size -= row->pairs;
        size_t needed = plane_bytes(codes, divide_up(row->pairs, 16) * 16, row->format.bit_depth);
        if (size < needed) return failure(BITPLANE_BAD_ROW, y);
        size -= needed;
        move_window(w, y - top);
        choose_coder(avx2 && size + spare >= OVERRUN)
            ->decode(row, codes, next, frame + y * row_bytes, storage);
        next += needed;
    }
    return size ? failure(BITPLANE_BAD_ROW, end - 1) : (bitplane_result){0};
}

static bitplane_result decode_strips(window *w, bool avx2, const uint8_t *packet, size_t size,
                                     uint8_t *frame, bitplane_storage storage) {
    bitplane_format format = w->row.format;
    uint32_t strip_rows = get_le(packet + 14, 2);
    if (strip_rows == 0) return failure(BITPLANE_BAD_STRIP_TABLE, 0);
    size_t offset = BITPLANE_HEADER_BYTES + 4 * divide_up(format.height, strip_rows);
    if (size < offset) return failure(BITPLANE_BAD_STRIP_TABLE, 0);
    const uint8_t *entry = packet + BITPLANE_HEADER_BYTES;
    for (uint32_t top = 0; top < format.height; top += strip_rows, entry += 4) {
        size_t strip_size = get_le(entry, 4);
        if (size - offset < strip_size) return failure(BITPLANE_BAD_STRIP_TABLE, 0);
        bitplane_result result =
            decode_strip(w, avx2, packet + offset, strip_size, size - offset - strip_size, top,
                         strip_end(format, top, strip_rows), frame, storage);
        if (result.status) return result;
        offset += strip_size;
    }
    return offset == size ? (bitplane_result){0} : failure(BITPLANE_BAD_STRIP_TABLE, 0);
}

bitplane_result bitplane_decode(bitplane_format format, const uint8_t *packet, size_t size,
                                uint8_t *frame, bitplane_storage storage, bool avx2) {
    if (size < BITPLANE_HEADER_BYTES || memcmp(packet, MAGIC, sizeof MAGIC))
        return failure(BITPLANE_NOT_BITPLANE, 0);
    if (packet[3] != BITPLANE_VERSION) return failure(BITPLANE_OTHER_VERSION, 0);
    bitplane_format stored = bitplane_read_format(packet);
    if (memcmp(&stored, &format, sizeof format)) return failure(BITPLANE_OTHER_FORMAT, 0);
    window w;
    if (!open_window(&w, format)) return failure(BITPLANE_NO_MEMORY, 0);
    bitplane_result result = decode_strips(&w, avx2, packet, size, frame, storage);
    free(w.memory);
    return result;
}
