/* Processes that post together, out of step, or die. A request is a number, and its answer a hash
 * of that. */
#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "partitions/rounds.h"
#include "support/harness.h"
#include "support/hash.h"

enum { PROCESSES = 5, HANG_SECONDS = 100 };

/* Either so short that hardly any is waited for, or so long that none is missed. */
static const dpp_patience hasty = {0, 1e-4, HANG_SECONDS};
static const dpp_patience endless = {HANG_SECONDS, HANG_SECONDS, HANG_SECONDS};

typedef struct {
  uint64_t number, answer;
  pid_t server;
} request;

/* What the test's processes see of each other, beside the rounds. */
static struct { atomic_int arrivals, servers, overlaps; } * seen;
static uint64_t key;

static uint64_t answer_to(uint64_t number) { return dpp_hash(1, number); }

/* It fails if a number is 0. */
static bool serve(void *unused, void *const *requests, int count) {
  (void)unused;
  seen->overlaps += seen->servers++ > 0;
  bool ok = true;
  for (int r = 0; r < count; r++) {
    request *each = requests[r];
    ok &= each->number != 0;
    each->answer = answer_to(each->number);
    each->server = getpid();
  }
  seen->servers--;
  return ok;
}

/* These three run in a child, and end it if they fail. */
static void require(bool ok) {
  if (!ok) _exit(EXIT_FAILURE);
}

static dpp_rounds join(uint64_t own_key, dpp_patience patience) {
  dpp_rounds rounds;
  dpf_error error;
  require(dpp_rounds_join(&rounds, own_key, sizeof(request), patience, &error));
  return rounds;
}

static int post(dpp_rounds *rounds, uint64_t number, dpp_serve *server, pid_t *served_by) {
  dpf_error error;
  request *own = dpp_rounds_request(rounds, sizeof *own, &error);
  require(own);
  *own = (request){.number = number};
  const int count = dpp_rounds_post(rounds, server, NULL);
  require(count == 0 || own->answer == answer_to(number));
  if (served_by) *served_by = own->server;
  return count;
}

static void await_arrivals(int count) {
  while (seen->arrivals < count) usleep(100);
}

static int count_files(void) {
  glob_t found;
  const char *pattern = text("/dev/shm/dpforce-*-%014llx??", (unsigned long long)key >> 8);
  if (glob(pattern, 0, NULL, &found) != 0) return 0;
  const int count = (int)found.gl_pathc;
  globfree(&found);
  return count;
}

/* Another program may be about to remove one. */
static bool files_come_to(int count) {
  for (int tries = 0; tries < 1000 && count_files() != count; tries++) usleep(1000);
  return count_files() == count;
}

/* Returns how many of the children have succeeded. */
static int run_children(void (*work)(int child), int count) {
  static uint64_t tests_run;
  key = (uint64_t)getpid() << 16 | tests_run++ << 8;
  if (!seen)
    seen = mmap(NULL, sizeof *seen, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (seen == MAP_FAILED) give_up("cannot share memory");
  seen->arrivals = seen->servers = seen->overlaps = 0;
  for (int child = 0; child < count; child++) {
    if (fork() != 0) continue;
    alarm(HANG_SECONDS / 2);
    work(child);
    _exit(EXIT_SUCCESS);
  }
  int successes = 0;
  for (int status; wait(&status) > 0;) successes += status == 0;
  return successes;
}

/* A round waits for all that the last had, so they only grow. */
static void gather_everyone(dpp_rounds *rounds, int child) {
  while (post(rounds, 1 + child, serve, NULL) < PROCESSES) continue;
}

static void post_in_step(int child) {
  dpp_rounds rounds = join(key, endless);
  gather_everyone(&rounds, child);
  require(dpp_rounds_count(&rounds) == PROCESSES);
  pid_t first_server, server;
  require(post(&rounds, 1, serve, &first_server) == PROCESSES);
  for (int step = 1; step < 50; step++) {
    const bool spoils = step == 20;
    require(post(&rounds, spoils && child == 2 ? 0 : 100 * step + child, serve, &server) ==
            (spoils ? 0 : PROCESSES));
    require(server == first_server);
  }
  dpp_rounds_leave(&rounds);
}

TEST processes_in_step_share_each_round_and_its_failure(void) {
  ASSERT_EQ(PROCESSES, run_children(post_in_step, PROCESSES));
  ASSERT(seen->overlaps == 0 && files_come_to(0));
  PASS();
}

static void leave_in_turn(int child) {
  dpp_rounds rounds = join(key, endless);
  gather_everyone(&rounds, child);
  for (int step = 1; step <= child; step++)
    require(post(&rounds, step, serve, NULL) == PROCESSES - step);
  dpp_rounds_leave(&rounds);
}

TEST none_waits_for_one_that_has_left(void) {
  ASSERT_EQ(PROCESSES, run_children(leave_in_turn, PROCESSES));
  PASS();
}

/* The first stops posting and waits for the others to end, as at a barrier. The second is killed.
 */
static void post_out_of_step(int child) {
  for (int skipped = 0; skipped < 1000 * child; skipped++) (void)random_between(0, 1);
  dpp_rounds rounds = join(key, hasty);
  for (int step = 0; step < 100 * (1 + child); step++) {
    require(post(&rounds, 1 + PROCESSES * step + child, serve, NULL) > 0);
    const double chance = random_between(0, 1);
    if (chance < 0.1) usleep((useconds_t)(1e4 * chance));
    if (chance < 0.97) continue;
    dpp_rounds_leave(&rounds);
    rounds = join(key, hasty);
  }
  seen->arrivals++;
  if (child == 0) await_arrivals(PROCESSES);
  if (child == 1) (void)raise(SIGKILL);
  dpp_rounds_leave(&rounds);
}

TEST processes_out_of_step_get_their_own_answers(void) {
  ASSERT_EQ(PROCESSES - 1, run_children(post_out_of_step, PROCESSES));
  ASSERT_EQ(0, seen->overlaps);
  PASS();
}

static bool die(void *unused, void *const *requests, int count) {
  (void)unused, (void)requests, (void)count;
  seen->arrivals++;
  return raise(SIGKILL);
}

static void outlive_the_server(int child) {
  dpp_rounds rounds = join(key, (dpp_patience){0, 0, 0.01});
  seen->arrivals++;
  await_arrivals(PROCESSES + (child > 0));
  if (child == 0) post(&rounds, 1, die, NULL);
  dpf_error error;
  require(!dpp_rounds_request(&rounds, 1, &error) || dpp_rounds_post(&rounds, serve, NULL) == 0);
  require(!dpp_rounds_request(&rounds, 1, &error) && strstr(error.message, "no answer"));
  dpp_rounds_leave(&rounds);
}

TEST a_dead_server_hangs_none(void) {
  ASSERT_EQ(PROCESSES - 1, run_children(outlive_the_server, PROCESSES));
  PASS();
}

static void die_with_a_key_of_its_own(int child) {
  dpp_rounds rounds = join(key + child, endless);
  seen->arrivals++;
  await_arrivals(PROCESSES);
  require(post(&rounds, 1, serve, NULL) == 1 && dpp_rounds_count(&rounds) == 1);
  require(count_files() == PROCESSES);
  seen->arrivals++;
  await_arrivals(2 * PROCESSES);
}

TEST keys_keep_apart_and_a_later_job_cleans_up(void) {
  ASSERT_EQ(PROCESSES, run_children(die_with_a_key_of_its_own, PROCESSES));
  dpp_rounds rounds;
  dpf_error error;
  ASSERT(dpp_rounds_join(&rounds, key, sizeof(request), hasty, &error));
  const bool is_alone = files_come_to(1) && dpp_rounds_count(&rounds) == 1;
  dpp_rounds_leave(&rounds);
  ASSERT(is_alone && files_come_to(0));
  PASS();
}

TEST one_too_many_is_refused(void) {
  dpp_rounds rounds[DPP_MOST_POSTERS + 1];
  dpf_error error;
  int joined = 0;
  while (joined < COUNT_OF(rounds) && dpp_rounds_join(&rounds[joined], getpid(), 1, hasty, &error))
    joined++;
  for (int r = 0; r < joined; r++) dpp_rounds_leave(&rounds[r]);
  ASSERT(joined == DPP_MOST_POSTERS && strstr(error.message, "64 others"));
  PASS();
}

SUITE(tests) {
  RUN_TEST(processes_in_step_share_each_round_and_its_failure);
  RUN_TEST(none_waits_for_one_that_has_left);
  RUN_TEST(processes_out_of_step_get_their_own_answers);
  RUN_TEST(a_dead_server_hangs_none);
  RUN_TEST(keys_keep_apart_and_a_later_job_cleans_up);
  RUN_TEST(one_too_many_is_refused);
}
