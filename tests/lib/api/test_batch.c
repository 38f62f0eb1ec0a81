/* Many frames in one call, against the reference back end on each frame alone. */
#include "support/frames.h"

TEST frames_are_as_alone(const char *name) {
  const test_case loaded = load_case(name);
  const frames all = varied_frames(&loaded, 9);
  ASSERT(batch_agrees(tested_engine(loaded.model), loaded.model, &all));
  PASS();
}

SUITE(tests) {
  const char *const names[] = {"water-0",       "overflow", "fparam-aparam",
                               "five-elements", "dpa4c",    "passing/dpa3"};
  for (int n = 0; n < COUNT_OF(names); n++) RUN_NAMED(frames_are_as_alone, names[n]);
}
