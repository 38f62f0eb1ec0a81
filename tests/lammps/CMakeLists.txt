if(NOT lammps_library)
  message(STATUS "No pair style tests: they need LAMMPS_EXECUTABLE with its shared library")
  return()
endif()

add_library(lammps_test_support STATIC support/files.c support/record.c)
target_include_directories(lammps_test_support PUBLIC .)
target_include_directories(lammps_test_support SYSTEM PUBLIC ${GREATEST_DIR})
target_link_libraries(lammps_test_support PUBLIC m)
target_compile_definitions(lammps_test_support PUBLIC GREATEST_USE_LONGJMP=0)

add_executable(lammps_tests main.c support/session.c test_bonds.c test_checkpoints.c
  test_deviation.c test_endurance.c test_exclusions.c test_extremes.c test_identities.c
  test_lifecycle.c test_list_users.c test_message_passing.c test_messages.c test_monte_carlo.c
  test_neighbors.c test_parameters.c test_paths.c test_references.c test_types.c)
target_sources(lammps_tests PRIVATE test_fixtures.c)
target_link_libraries(lammps_tests PRIVATE lammps_test_support lammps_headers ${lammps_library}
  ${CMAKE_DL_LIBS})
target_sources(lammps_tests PRIVATE test_dplr.c test_mesh.c test_tensors.c)

add_executable(lmp_program_tests support/launch.c test_partitions.c test_program.c)
target_link_libraries(lmp_program_tests PRIVATE lammps_test_support plugin_parts)
add_library(old_driver SHARED support/old_driver.c)
set_target_properties(old_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/old_driver)
target_compile_definitions(lmp_program_tests PRIVATE OLD_DRIVER="$<TARGET_FILE:old_driver>")
add_dependencies(lmp_program_tests old_driver)
add_dependencies(lammps_tests dpforceplugin)
add_dependencies(lmp_program_tests dpforceplugin)

get_target_property(lammps_has_mpi lammps_headers LAMMPS_HAS_MPI)
if(lammps_has_mpi)
  find_package(MPI REQUIRED COMPONENTS C)
  target_compile_definitions(lammps_tests PRIVATE LAMMPS_LIB_MPI)
  # PyPI's older wheels hold an MPI of their own, which cannot start beside another.
  cmake_path(GET lammps_library PARENT_PATH lammps_folder)
  file(GLOB own_mpi ${lammps_folder}/../lammps.libs/libmpi-*)
  target_link_libraries(lammps_tests PRIVATE $<IF:$<BOOL:${own_mpi}>,${own_mpi},MPI::MPI_C>)
endif()

# add_lammps_test(NAME DEVICE PRECISION COMMAND...). SCRATCH in the command stands for a folder of
# the test's own. The variables let Open MPI and MPICH run as root, and on fewer cores than ranks.
function(add_lammps_test name device precision)
  set(name lammps.${name}.${device}.${precision})
  list(TRANSFORM ARGN REPLACE "^SCRATCH$" ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment DPFORCE_DEVICE=${device} DPFORCE_PRECISION=${precision} DPFORCE_NEIGHBORS=
    DPFORCE_BATCH_PARTITIONS=
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_mpi_yield_when_idle=1 MPIR_CVAR_DEFAULT_THREAD_LEVEL=MPI_THREAD_MULTIPLE
    MPIR_CVAR_ENABLE_HEAVY_YIELD=1 MPIR_CVAR_POLLS_BEFORE_YIELD=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${environment}" LABELS "lammps;${device}" SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

set(plugin $<TARGET_FILE:dpforceplugin>)
set(in_lammps $<TARGET_FILE:lammps_tests> ${plugin} SCRATCH)
set(with_lmp $<TARGET_FILE:lmp_program_tests> ${LAMMPS_EXECUTABLE} ${plugin})

foreach(device cpu gpu)
  add_lammps_test(1-rank ${device} double ${in_lammps})
  add_lammps_test(1-rank ${device} mixed ${in_lammps})
  # A lone partition makes batches of one. They miss no neighbors, and so warn of no skin.
  add_lammps_test(in-batches ${device} double ${in_lammps} -x half_the_skin)
  set_property(TEST lammps.in-batches.${device}.double
    APPEND PROPERTY ENVIRONMENT DPFORCE_BATCH_PARTITIONS=1)
  foreach(precision double mixed)
    add_lammps_test(endurance ${device} ${precision} ${in_lammps} -s endurance)
  endforeach()
  if(lammps_has_mpi)
    add_lammps_test(4-ranks ${device} double
      ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 4 ${in_lammps})
    add_lammps_test(4-ranks ${device} mixed
      ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 4 ${in_lammps} -s message_passing)
    add_lammps_test(launches ${device} double ${with_lmp} ${MPIEXEC_EXECUTABLE} SCRATCH -s ranks)
    add_lammps_test(partitions ${device} double
      ${with_lmp} ${MPIEXEC_EXECUTABLE} SCRATCH -s partitions)
  endif()
endforeach()
# They watch the free memory of the whole card.
set_tests_properties(lammps.endurance.gpu.double lammps.endurance.gpu.mixed PROPERTIES RUN_SERIAL on)
add_lammps_test(drop-in reference double ${in_lammps} -s drop_in)
add_lammps_test(message-passing reference double ${in_lammps} -s message_passing)
add_lammps_test(placement cpu double ${with_lmp} unused SCRATCH -s placement)
