#include "partitions/rounds.h"

#include <math.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <time.h>

#include "support/text.h"

/* A wait spins at first, since waking from a sleep can take as long as a small round. */
#define SPIN_SECONDS 2e-3
#define SLEEP_SECONDS 1e-4

enum { CACHE_LINE = 128, PAGE = 4096, UNANSWERED = -1 };

/* The start of the shared memory. A set has a bit for each place. */
typedef struct {
  alignas(CACHE_LINE) _Atomic uint64_t posted;
  alignas(CACHE_LINE) _Atomic uint64_t taken_places;
  atomic_bool is_serving, has_stalled;
  _Atomic uint64_t server, served[2]; /* of the last round, and of the one before it */
  _Atomic double last_end, last_length;
  struct {
    alignas(CACHE_LINE) atomic_int count;
  } answers[DPP_MOST_POSTERS];
} board;

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "atomics must work between processes");

static board *board_of(const dpp_rounds *rounds) { return (board *)rounds->memory.bytes; }
static uint64_t set_of(int place) { return UINT64_C(1) << place; }
static size_t in_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

static size_t start_of_request(const dpp_rounds *rounds, int place) {
  return in_pages(sizeof(board)) + place * rounds->most_bytes;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool take_place(dpp_rounds *rounds, dpf_error *error) {
  for (rounds->place = 0; rounds->place < DPP_MOST_POSTERS; rounds->place++) {
    const uint64_t own = set_of(rounds->place);
    if (!(atomic_fetch_or(&board_of(rounds)->taken_places, own) & own)) return true;
  }
  return DPP_FAIL(error, "%d others already share batches", DPP_MOST_POSTERS);
}

bool dpp_rounds_join(dpp_rounds *rounds, uint64_t key, size_t most_bytes, dpp_patience patience,
                     dpf_error *error) {
  *rounds = (dpp_rounds){.patience = patience, .most_bytes = in_pages(most_bytes)};
  if (dpp_shared_open(&rounds->memory, key, start_of_request(rounds, DPP_MOST_POSTERS), error) &&
      dpp_shared_reserve(&rounds->memory, 0, sizeof(board), error) && take_place(rounds, error))
    return true;
  dpp_shared_close(&rounds->memory);
  return false;
}

/* After a stall, the server may wake at any time and write to the requests. */
void *dpp_rounds_request(dpp_rounds *rounds, size_t bytes, dpf_error *error) {
  if (board_of(rounds)->has_stalled) {
    dpp_set_error(error, "a batch gave no answer for %g s", rounds->patience.stall);
    return NULL;
  }
  const size_t start = start_of_request(rounds, rounds->place);
  if (bytes > rounds->reserved_bytes) {
    if (!dpp_shared_reserve(&rounds->memory, start, bytes, error)) return NULL;
    rounds->reserved_bytes = in_pages(bytes);
  }
  return rounds->memory.bytes + start;
}

/* Waiting counts from the last round's end, so that those it served can come back and join. */
static bool should_serve(const dpp_rounds *rounds, double posted_at) {
  const board *shared = board_of(rounds);
  if (shared->is_serving) return false;
  const uint64_t posted = shared->posted, server = shared->server;
  const uint64_t expected = (shared->served[0] | shared->served[1]) & shared->taken_places;
  const bool defers = posted & server & ~set_of(rounds->place);
  if (!defers && (expected & ~posted) == 0) return true;
  const double patience =
      fmin(fmax(shared->last_length, rounds->patience.least), rounds->patience.most);
  return now() - fmax(posted_at, shared->last_end) > (defers ? 2 : 1) * patience;
}

static void serve_round(const dpp_rounds *rounds, dpp_serve *serve, void *context) {
  board *shared = board_of(rounds);
  const double start = now();
  const uint64_t taken = atomic_exchange(&shared->posted, 0);
  void *requests[DPP_MOST_POSTERS];
  int count = 0;
  for (int place = 0; place < DPP_MOST_POSTERS; place++)
    if (taken & set_of(place))
      requests[count++] = rounds->memory.bytes + start_of_request(rounds, place);
  if (!serve(context, requests, count)) count = 0;
  for (int place = 0; place < DPP_MOST_POSTERS; place++)
    if (taken & set_of(place))
      atomic_store_explicit(&shared->answers[place].count, count, memory_order_release);
  shared->server = set_of(rounds->place);
  shared->served[1] = atomic_exchange(&shared->served[0], taken);
  shared->last_end = now();
  shared->last_length = shared->last_end - start;
}

int dpp_rounds_post(const dpp_rounds *rounds, dpp_serve *serve, void *context) {
  board *shared = board_of(rounds);
  atomic_int *answer = &shared->answers[rounds->place].count;
  *answer = UNANSWERED;
  shared->posted |= set_of(rounds->place);
  const double posted_at = now();
  double slept = 0; /* not by the clock, which runs on while a job is suspended */
  while (*answer == UNANSWERED) {
    if (slept > rounds->patience.stall) shared->has_stalled = true;
    if (shared->has_stalled) return 0;
    if (should_serve(rounds, posted_at) && !atomic_exchange(&shared->is_serving, true)) {
      if (*answer == UNANSWERED) serve_round(rounds, serve, context);
      shared->is_serving = false;
    } else if (now() - posted_at < SPIN_SECONDS) {
      sched_yield();
    } else {
      nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * SLEEP_SECONDS)}, NULL);
      slept += SLEEP_SECONDS;
    }
  }
  return *answer;
}

int dpp_rounds_count(const dpp_rounds *rounds) {
  return __builtin_popcountll(board_of(rounds)->taken_places);
}

void dpp_rounds_leave(dpp_rounds *rounds) {
  if (rounds->memory.bytes) board_of(rounds)->taken_places &= ~set_of(rounds->place);
  dpp_shared_close(&rounds->memory);
}
