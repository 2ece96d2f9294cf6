/* The bitplane codec, whose format is docs/bitplane.md. Nothing here knows of Python. */
#ifndef REEDS_BITPLANE_H
#define REEDS_BITPLANE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { BITPLANE_VERSION = 1, BITPLANE_HEADER_BYTES = 16 };

typedef struct {
    uint32_t width, height;
    uint32_t bit_depth;
    uint32_t step; /* distance to the next sample of the same colour: 1, or 2 for Bayer */
} bitplane_format;

/* How samples lie in memory. PACKED10 is GenICam's 10p, and is for input only. */
typedef enum { STORAGE_UINT8, STORAGE_UINT16, STORAGE_PACKED10 } bitplane_storage;

typedef enum {
    BITPLANE_OK,
    BITPLANE_NO_MEMORY,
    BITPLANE_SAMPLE_TOO_LARGE,
    BITPLANE_NOT_BITPLANE,
    BITPLANE_OTHER_VERSION,
    BITPLANE_OTHER_FORMAT,
    BITPLANE_BAD_STRIP_TABLE,
    BITPLANE_BAD_STRIP,
} bitplane_status;

typedef struct {
    bitplane_status status;
    uint32_t row; /* where SAMPLE_TOO_LARGE or BAD_STRIP was found */
    size_t size;  /* bytes that the encoder made */
} bitplane_result;

bool bitplane_has_avx2(void);

/* Every function below needs arguments that pass these checks. */
bool bitplane_format_is_valid(bitplane_format format);
bool bitplane_strip_rows_are_valid(uint32_t strip_rows);

size_t bitplane_frame_bytes(bitplane_format format, bitplane_storage storage);

/* The room that the encoder needs. */
size_t bitplane_packet_capacity(bitplane_format format, uint32_t strip_rows);

bitplane_result bitplane_encode(bitplane_format format, uint32_t strip_rows, const uint8_t *frame,
                                bitplane_storage storage, uint8_t *packet, bool avx2);

/* What the header says, which must be BITPLANE_HEADER_BYTES long. It may be invalid. */
bitplane_format bitplane_read_format(const uint8_t *header);

/* `packet` is untrusted. UINT16 gets samples shifted to fill it, UINT8 their top eight bits. */
bitplane_result bitplane_decode(bitplane_format format, const uint8_t *packet, size_t size,
                                uint8_t *frame, bitplane_storage storage, bool avx2);

#endif
