#include "loading/missing_symbol.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>

static const char *own_dynamic_table(ElfW(Sxword) tag) {
  Dl_info plugin;
  (void)dladdr(_DYNAMIC, &plugin);
  const ElfW(Dyn) *entry = _DYNAMIC;
  while (entry->d_tag != tag) entry++;
  /* Some loaders have added the load address to the entry, and some have not. */
  const ElfW(Addr) base = (ElfW(Addr))plugin.dli_fbase, address = entry->d_un.d_ptr;
  return (const char *)plugin.dli_fbase + (address >= base ? address - base : address);
}

/* The names that CMakeLists.txt weakens. */
static bool comes_from_lammps(const char *name) {
  return strstr(name, "LAMMPS_NS") || strstr(name, "MPI_") || strstr(name, "ompi_");
}

const char *dpp_missing_symbol(void) {
  const ElfW(Sym) *symbols = (const ElfW(Sym) *)own_dynamic_table(DT_SYMTAB);
  const char *names = own_dynamic_table(DT_STRTAB);
  /* Undefined symbols precede the hashed ones, whose first index is the hash table's second word.
   */
  const uint32_t undefined_count = ((const uint32_t *)own_dynamic_table(DT_GNU_HASH))[1];
  for (uint32_t s = 0; s < undefined_count; s++) {
    const char *name = names + symbols[s].st_name;
    if (comes_from_lammps(name) && !dlsym(RTLD_DEFAULT, name)) return name;
  }
  return NULL;
}
