/* Limits and sizes. */
#include "packet.h"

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

bool bitplane_strip_rows_are_valid(uint32_t strip_rows) {
    return strip_rows >= ROWS && strip_rows <= MAX_SIDE && strip_rows % ROWS == 0;
}

size_t bitplane_frame_bytes(bitplane_format format, bitplane_storage storage) {
    size_t count = (size_t)format.width * format.height;
    return storage == STORAGE_PACKED10 ? count + divide_up(count, 4) : stored_bytes(storage, count);
}

size_t bitplane_packet_capacity(bitplane_format format, uint32_t strip_rows) {
    size_t seeds = divide_up(format.height, strip_rows) * format.step * format.width;
    size_t tile_bytes = CODE_BYTES + BLOCKS * 2 * planes_of(code_of(format.bit_depth));
    return first_strip_offset(format, strip_rows) + seeds +
           divide_up(format.height, ROWS) * tiles_across(format) * tile_bytes + OVERRUN;
}
