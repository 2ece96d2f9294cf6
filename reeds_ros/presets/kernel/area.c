/* Weighs the source's rows and columns, and picks the arithmetic. */
#include <math.h>
#include <stdlib.h>

#include "axis.h"

static bool plan_axis(Axis *axis, size_t source, size_t target, double origin, double step) {
  axis->taps = ((size_t)ceil(step) + 1 + 3) / 4 * 4;
  axis->first = malloc(target * sizeof *axis->first);
  axis->weights = calloc(target * axis->taps, sizeof *axis->weights);
  if (!axis->first || !axis->weights) return false;
  for (size_t i = 0; i < target; i++) {
    double start = origin + (double)i * step;
    double end = start + step < (double)source ? start + step : (double)source;
    size_t first = (size_t)start;
    axis->first[i] = (uint32_t)first;
    for (size_t k = 0; k < axis->taps && (double)(first + k) < end; k++) {
      double from = k ? (double)(first + k) : start, to = (double)(first + k + 1);
      axis->weights[i * axis->taps + k] = (float)(((to < end ? to : end) - from) / (end - start));
    }
  }
  return true;
}

bool scale_by_area(const Scaling *s, bool portable) {
  bool avx2 = !portable;
#ifdef AVX2
  avx2 = avx2 && __builtin_cpu_supports("avx2");
#endif
  Axis across = {0}, down = {0};
  bool ok = plan_axis(&across, s->source.width, s->target.width, s->left_px, s->step_px) &&
            plan_axis(&down, s->source.height, s->target.height, s->top_px, s->step_px);
  bool suits_integers = s->sample_bytes == 1 && s->channels == 1 && across.taps == 4;
  ok = ok && (suits_integers ? scale_in_integers : scale_in_floats)(s, &across, &down, avx2);
  free(across.first);
  free(across.weights);
  free(down.first);
  free(down.weights);
  return ok;
}
