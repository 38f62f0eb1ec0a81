/* Several frames as one system, whose atoms of different frames are never neighbors. All the owned
 * atoms come first, frame by frame, and then the ghosts, in the order of their owners. */
#ifndef DPF_FORMULAS_JOINED_H
#define DPF_FORMULAS_JOINED_H

#include <stdbool.h>

#include "base/portable.h"

/* The arrays lie where the atoms' do. */
typedef struct {
  int frame_count;         /* a back end reads the rest only if this is over 1 */
  const int *starts;       /* [frame_count + 1] each frame's first atom */
  const int *frames;       /* [owned] each atom's frame */
  const int *first_ghosts; /* [owned + 1] */
} dpf_joined;

typedef struct {
  int begin, end;
} dpf_run;

/* A frame's owned atoms, or its ghosts. */
DPF_INLINE dpf_run dpf_run_of_frame(const dpf_joined *joined, int frame, bool ghosts) {
  const int begin = joined->starts[frame], end = joined->starts[frame + 1];
  const dpf_run run = {ghosts ? joined->first_ghosts[begin] : begin,
                       ghosts ? joined->first_ghosts[end] : end};
  return run;
}

/* Of the call's `center_count` centers, how many are in this one's frame. */
DPF_INLINE int dpf_centers_in_frame(const dpf_joined *joined, int center, int center_count) {
  if (joined->frame_count <= 1) return center_count;
  const dpf_run own = dpf_run_of_frame(joined, joined->frames[center], false);
  return own.end - own.begin;
}

#endif
