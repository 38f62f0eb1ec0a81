include(${CMAKE_CURRENT_SOURCE_DIR}/lammps.cmake)

add_library(dpforceplugin MODULE
  buffer.c committee.c deviation.c deviation_file.c electron_grid.c elements.c force_call.c host.c
  keywords.c placement.c style.c text.c type_map.c units.c warnings.c
  pair_dpforce.cpp pair_host.cpp pair_neighbors.cpp pair_parameters.cpp register.cpp)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(dpforceplugin PROPERTIES
  PREFIX "" LINK_DEPENDS ${exports} CXX_STANDARD_REQUIRED on CXX_EXTENSIONS off)
target_compile_definitions(dpforceplugin PRIVATE DPFORCE_VERSION="${PROJECT_VERSION}")
# LAMMPS prints the source file with each error.
target_compile_options(dpforceplugin PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
# LAMMPS's symbols, and MPI's, come from the program that loads the plugin.
target_link_libraries(dpforceplugin PRIVATE dpforce lammps_headers m)
# nodelete: `clear` unloads plugins, which the CUDA and OpenMP runtimes do not survive.
target_link_options(dpforceplugin PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})

if(LAMMPS_EXECUTABLE)
  file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  file(CREATE_LINK ${LAMMPS_EXECUTABLE} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/lmp SYMBOLIC)
endif()
