#ifndef REEDS_AREA_H
#define REEDS_AREA_H

#include <stdbool.h>
#include <stddef.h>

/* Rows follow each other with no padding. Samples are uint8 or uint16; channels are 1 or 3. */
typedef struct {
  void *samples;
  size_t width, height;
} Picture;

typedef struct {
  Picture source, target;
  size_t channels, sample_bytes;
  double left_px, top_px; /* the crop's corner in the source */
  double step_px;         /* the side of one target pixel in the source, at least 1 */
} Scaling;

/* Gives each target pixel the mean of the source area that it covers. False if out of memory. */
bool scale_by_area(const Scaling *scaling, bool portable);

#endif
