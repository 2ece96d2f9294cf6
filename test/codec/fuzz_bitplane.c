/* Fuzzes the bitplane kernel: `fuzz_bitplane SEED FRAMES`, built with sanitizers.
 *
 * Each random frame must round-trip with the same bytes on both paths. Its packet is then damaged
 * in many ways, and both paths must agree on the verdict and on every sample. Every buffer is a
 * heap block of exactly the promised size, so that one stray byte is caught. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bitplane.h"

#define CHECK(holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), exit(1)))

enum { MUTATIONS = 24 };

static uint64_t state;
static unsigned long accepted, refused;

static uint32_t below(size_t limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((state >> 33) % limit);
}

static uint8_t *copy_of(const uint8_t *bytes, size_t size) {
    uint8_t *copy = malloc(size);
    if (size) memcpy(copy, bytes, size);
    return copy;
}

static bitplane_format random_format(void) {
    bitplane_format format = {1 + below(140), 1 + below(36), 8 + below(9), 1 + below(2)};
    if (below(3) == 0) format.bit_depth = 10;
    if (below(3) == 0) format.width = 32 * (1 + below(4));
    if (below(3) == 0) format.height = 8 * (1 + below(4));
    if (below(400) == 0) format.width = 32768 - below(2), format.height = 1 + below(9);
    return format;
}

/* Noise of a random strength about a random level, with rare outliers. */
static uint16_t *random_samples(bitplane_format format) {
    size_t count = (size_t)format.width * format.height;
    uint32_t range = 1u << format.bit_depth, level = below(range);
    uint32_t noise = 1u << below(format.bit_depth + 1);
    uint16_t *samples = malloc(2 * count);
    for (size_t i = 0; i < count; i++)
        samples[i] = (uint16_t)((level + below(below(500) ? noise : range)) % range);
    return samples;
}

static uint8_t *lay_out(bitplane_format format, const uint16_t *samples, bitplane_storage storage) {
    uint8_t *frame = calloc(bitplane_frame_bytes(format, storage), 1);
    for (size_t i = 0; i < (size_t)format.width * format.height; i++) {
        if (storage == STORAGE_UINT8) frame[i] = (uint8_t)samples[i];
        else if (storage == STORAGE_UINT16) memcpy(frame + 2 * i, samples + i, 2);
        else for (size_t bit = 10 * i; bit < 10 * i + 10; bit++)
            frame[bit / 8] |= (uint8_t)((samples[i] >> (bit - 10 * i) & 1) << (bit % 8));
    }
    return frame;
}

static uint8_t *encode_both_ways(bitplane_format format, const uint16_t *samples, size_t *size) {
    bitplane_storage storage = STORAGE_UINT16;
    if (format.bit_depth == 8) storage = STORAGE_UINT8;
    if (format.bit_depth == 10 && below(3)) storage = STORAGE_PACKED10;
    uint32_t strip_rows = 8 * (1 + below(5));
    size_t capacity = bitplane_packet_capacity(format, strip_rows);
    uint8_t *frame = lay_out(format, samples, storage);
    uint8_t *first = malloc(capacity), *second = malloc(capacity);
    bitplane_result a = bitplane_encode(format, strip_rows, frame, storage, first, false);
    bitplane_result b =
        bitplane_encode(format, strip_rows, frame, storage, second, bitplane_has_avx2());
    CHECK(a.status == BITPLANE_OK && b.status == BITPLANE_OK);
    CHECK(a.size == b.size && memcmp(first, second, a.size) == 0);
    free(frame), free(second);
    *size = a.size;
    return first;
}

/* `expected` is NULL for a damaged packet. */
static void decode_both_ways(bitplane_format format, const uint8_t *bytes, size_t size,
                             const uint16_t *expected) {
    bitplane_storage storage = below(2) ? STORAGE_UINT8 : STORAGE_UINT16;
    size_t frame_size = bitplane_frame_bytes(format, storage);
    uint8_t *packet = copy_of(bytes, size);
    uint8_t *first = calloc(frame_size, 1), *second = calloc(frame_size, 1);
    bitplane_result a = bitplane_decode(format, packet, size, first, storage, false);
    bitplane_result b = bitplane_decode(format, packet, size, second, storage, bitplane_has_avx2());
    CHECK(a.status == b.status && a.row == b.row && memcmp(first, second, frame_size) == 0);
    if (!expected) a.status ? refused++ : accepted++;
    for (size_t i = 0; expected && i < (size_t)format.width * format.height; i++) {
        uint16_t shifted = (uint16_t)(expected[i] << (16 - format.bit_depth));
        CHECK(a.status == BITPLANE_OK);
        CHECK(storage == STORAGE_UINT8 ? first[i] == shifted >> 8
                                       : memcmp(first + 2 * i, &shifted, 2) == 0);
    }
    free(packet), free(first), free(second);
}

/* Makes the strips add up to `size`, so that damage gets past the table to the bands. */
static void make_one_strip(uint8_t *packet, size_t size) {
    if (size < BITPLANE_HEADER_BYTES + 4) return;
    packet[14] = 40, packet[15] = 0;
    for (int i = 0; i < 4; i++) packet[16 + i] = (uint8_t)((size - 20) >> (8 * i));
}

static void damage(bitplane_format format, const uint8_t *packet, size_t size) {
    size_t room = size + 64;
    uint8_t *bytes = calloc(room, 1);
    memcpy(bytes, packet, size);
    size_t at = below(size);
    switch (below(8)) {
    case 0: size = below(room); break;
    case 1: size -= below(size < 40 ? size : 40), make_one_strip(bytes, size); break;
    case 2: size = below(room), make_one_strip(bytes, size); break;
    case 3: bytes[below(size < 40 ? size : 40)] = (uint8_t)below(256); break;
    case 4: bytes[at] = (uint8_t)(bytes[at] << 4 | bytes[at] >> 4); break; /* keeps codes' sum */
    case 5: memset(bytes + at, below(2) ? 0xFF : 0, below(size - at) + 1); break;
    case 6: for (size_t i = at; i < size; i++) bytes[i] = (uint8_t)below(256); break;
    default: bytes[at] ^= (uint8_t)(1 << below(8));
    }
    if (size >= BITPLANE_HEADER_BYTES) { /* believe a damaged header, if it is small enough */
        bitplane_format claimed = bitplane_read_format(bytes);
        if (bitplane_format_is_valid(claimed) && claimed.width * claimed.height < 1 << 16)
            format = claimed;
    }
    decode_both_ways(format, bytes, size, NULL);
    free(bytes);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    state = strtoull(argv[1], NULL, 10);
    for (long frames = atol(argv[2]); frames > 0; frames--) {
        bitplane_format format = random_format();
        uint16_t *samples = random_samples(format);
        size_t size;
        uint8_t *packet = encode_both_ways(format, samples, &size);
        decode_both_ways(format, packet, size, samples);
        for (int i = 0; i < MUTATIONS; i++) damage(format, packet, size);
        free(samples), free(packet);
    }
    printf("{\"accepted\": %lu, \"refused\": %lu}\n", accepted, refused);
    return 0;
}
