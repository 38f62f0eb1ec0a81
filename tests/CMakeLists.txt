add_subdirectory(lib)
if(DPFORCE_PLUGIN AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/lammps)
  add_subdirectory(lammps)
endif()
