include(${CMAKE_CURRENT_SOURCE_DIR}/lammps.cmake)

add_library(pair_class STATIC
  pair_balance.cpp pair_computes.cpp pair_dpforce.cpp pair_exclusions.cpp pair_host.cpp
  pair_neighbors.cpp pair_parameters.cpp pair_partitions.cpp pair_phonons.cpp pair_trials.cpp
  pair_types.cpp register.cpp)
target_sources(pair_class PRIVATE
  lammps_host.cpp tensors/compute_deeptensor.cpp tensors/compute_fparam_slope.cpp
  tensors/fix_dplr.cpp tensors/pppm_dplr.cpp tensors/tensor_runner.cpp)
set_target_properties(pair_class PROPERTIES CXX_STANDARD_REQUIRED on CXX_EXTENSIONS off)
target_compile_definitions(pair_class PRIVATE DPFORCE_VERSION="${PROJECT_VERSION}")
# LAMMPS prints the source file with each error.
target_compile_options(pair_class PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
target_include_directories(pair_class PRIVATE . ${PROJECT_SOURCE_DIR}/lib/include)
# LAMMPS's symbols, and MPI's, come from the program that loads the plugin; see missing_symbol.h.
target_link_libraries(pair_class PUBLIC lammps_headers)
add_custom_command(TARGET pair_class POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} --wildcard -W *LAMMPS_NS* -W *MPI_* -W ompi_* $<TARGET_FILE:pair_class>
  VERBATIM)

# The tests call these too.
add_library(plugin_parts STATIC
  partitions/requests.c partitions/rounds.c partitions/shared_memory.c setup/census.c
  setup/placement.c setup/type_map.c support/buffer.c support/elements.c support/exchange.c
  support/text.c trials/atom_rows.c trials/known_atoms.c trials/patch.c trials/trials.c)
target_include_directories(plugin_parts PUBLIC .)
target_link_libraries(plugin_parts PUBLIC dpforce m ${CMAKE_DL_LIBS})

add_library(dpforceplugin MODULE
  electron_grid.c force_call.c loading/lammps_build.c loading/missing_symbol.c output/close_pair.c
  output/deviation.c output/deviation_file.c output/warnings.c partitions/batching.c
  setup/committee.c setup/keywords.c setup/model_sharing.c style.c support/accents.c support/host.c
  support/units.c)
target_sources(dpforceplugin PRIVATE
  tensors/dplr_checks.c tensors/dplr_keywords.c tensors/elements.c tensors/ewald_terms.c
  tensors/sites.c tensors/tensor_model.c)
set_source_files_properties(loading/missing_symbol.c partitions/batching.c
  PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE)
target_compile_definitions(dpforceplugin PRIVATE DPFORCE_VERSION="${PROJECT_VERSION}")
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(dpforceplugin PROPERTIES PREFIX "" LINK_DEPENDS ${exports})
target_link_libraries(dpforceplugin PRIVATE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,pair_class> plugin_parts dpforce m ${CMAKE_DL_LIBS})
# nodelete: `clear` unloads plugins, which the CUDA and OpenMP runtimes do not survive.
target_link_options(dpforceplugin PRIVATE
  LINKER:-z,nodelete LINKER:--hash-style=gnu LINKER:--version-script=${exports})

if(LAMMPS_EXECUTABLE)
  file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  file(CREATE_LINK ${LAMMPS_EXECUTABLE} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/lmp SYMBOLIC)
endif()
