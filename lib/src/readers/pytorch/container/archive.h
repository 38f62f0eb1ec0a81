/* A zip archive, as PyTorch writes them: all entries lie in one top folder. */
#ifndef DPF_READERS_PYTORCH_CONTAINER_ARCHIVE_H
#define DPF_READERS_PYTORCH_CONTAINER_ARCHIVE_H

#include "readers/common/reading.h"

typedef struct dpf_archive dpf_archive;

/* NULL after a failure. The stream must outlast the archive. */
dpf_archive *dpf_archive_open(FILE *stream, dpf_reading *file);
void dpf_archive_close(dpf_archive *archive);

/* Names leave out the top folder. This asks whether any has this start. */
bool dpf_archive_has(const dpf_archive *archive, const char *start);
/* An absent entry has size 0. */
uint64_t dpf_archive_entry_size(const dpf_archive *archive, const char *name);
/* A new copy of the entry, with its checksum checked; or NULL after a failure. */
uint8_t *dpf_archive_read(dpf_archive *archive, const char *name);

#endif
