/* Each user of a file holds a shared lock on it, which ends with the process. Only a holder of the
 * exclusive lock may remove it. */
#include "partitions/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/text.h"

#define FOLDER "/dev/shm"

enum { FLAGS = O_RDWR | O_CLOEXEC | O_NOFOLLOW, MOST_TRIES = 100 };

static dpp_text start_of_paths(void) {
  dpp_text path = {0};
  dpp_append(&path, FOLDER "/dpforce-%u-", (unsigned)geteuid());
  return path;
}

static bool is_own(int descriptor) {
  struct stat status;
  return fstat(descriptor, &status) == 0 && status.st_uid == geteuid();
}

static bool is_removed(int descriptor) {
  struct stat status;
  return fstat(descriptor, &status) != 0 || status.st_nlink == 0;
}

static void remove_unused_files(void) {
  dpp_text pattern = start_of_paths();
  dpp_append(&pattern, "*");
  glob_t found;
  if (glob(pattern.chars, GLOB_NOSORT, NULL, &found) != 0) return;
  for (size_t f = 0; f < found.gl_pathc; f++) {
    const int descriptor = open(found.gl_pathv[f], FLAGS);
    if (descriptor < 0) continue;
    if (is_own(descriptor) && flock(descriptor, LOCK_EX | LOCK_NB) == 0 && !is_removed(descriptor))
      (void)unlink(found.gl_pathv[f]);
    (void)close(descriptor);
  }
  globfree(&found);
}

/* A new file is unused until it is locked, so another process may remove it first. Returns -1 and
 * sets errno after a failure. */
static int open_and_lock(const char *path) {
  for (int tries = 0; tries < MOST_TRIES; tries++) {
    const int descriptor = open(path, FLAGS | O_CREAT, S_IRUSR | S_IWUSR);
    if (descriptor < 0) return -1;
    const int cause = !is_own(descriptor)               ? EACCES
                      : flock(descriptor, LOCK_SH) != 0 ? errno
                      : is_removed(descriptor)          ? ENOENT
                                                        : 0;
    if (cause == 0) return descriptor;
    (void)close(descriptor);
    errno = cause;
  }
  return -1;
}

bool dpp_shared_open(dpp_shared_memory *memory, uint64_t key, size_t size, dpf_error *error) {
  remove_unused_files();
  dpp_text path = start_of_paths();
  dpp_append(&path, "%016" PRIx64, key);
  const int descriptor = open_and_lock(path.chars);
  void *bytes = descriptor >= 0 && ftruncate(descriptor, (off_t)size) == 0
                    ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
                    : MAP_FAILED;
  if (bytes != MAP_FAILED) {
    *memory = (dpp_shared_memory){bytes, size, descriptor};
    return true;
  }
  dpp_set_error(error, "cannot share %s: %s", path.chars, strerror(errno));
  if (descriptor >= 0) (void)close(descriptor);
  return false;
}

bool dpp_shared_reserve(const dpp_shared_memory *memory, size_t first, size_t count,
                        dpf_error *error) {
  const int cause = posix_fallocate(memory->descriptor, (off_t)first, (off_t)count);
  return cause == 0 ||
         DPP_FAIL(error, "cannot take %zu bytes of " FOLDER ": %s", count, strerror(cause));
}

void dpp_shared_close(dpp_shared_memory *memory) {
  if (!memory->bytes) return;
  (void)munmap(memory->bytes, memory->size);
  (void)close(memory->descriptor);
  *memory = (dpp_shared_memory){0};
  remove_unused_files();
}
