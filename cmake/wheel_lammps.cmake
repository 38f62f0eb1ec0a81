# Points the build at the LAMMPS and the MPICH that pip has installed for it.
find_package(Python REQUIRED COMPONENTS Interpreter)

# Asks for a file of a wheel without importing its package, which would load others' plugins.
function(locate_in_wheel result wheel pattern)
  execute_process(COMMAND ${Python_EXECUTABLE} -c [[
import sys
from importlib.metadata import files
print(next(f for f in files(sys.argv[1]) if f.match(sys.argv[2])).locate().resolve(), end="")
]] ${wheel} ${pattern} OUTPUT_VARIABLE path COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${path} PARENT_SCOPE)
endfunction()

locate_in_wheel(LAMMPS_EXECUTABLE lammps bin/lmp)
locate_in_wheel(pair_header lammps include/lammps/pair.h)
cmake_path(GET pair_header PARENT_PATH LAMMPS_SOURCE_DIR)
locate_in_wheel(MPI_CXX_COMPILER mpich bin/mpicxx)
