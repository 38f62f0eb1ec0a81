# The Python package in the build's lib/python, and the commands through the build's `dpforce`.
set(DPFORCE_TEST_PYTHON "" CACHE FILEPATH "A Python that has tests/python/requirements.txt")

cmake_path(GET DPFORCE_TEST_PYTHON PARENT_PATH python_bin)
set(changes PATH=path_list_prepend:${python_bin} PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin
  PYTHONPATH=set:${PROJECT_BINARY_DIR}/lib/python PYTHONDONTWRITEBYTECODE=set:1
  DPFORCE_DEVICE=set:cpu DPFORCE_PRECISION=unset: DPFORCE_HEAD=unset: OMP_NUM_THREADS=set:1
  DPFORCE_TEST_CC=set:${CMAKE_C_COMPILER} LAMMPS_PLUGIN_PATH=unset:)
# The manual's sections that need LAMMPS are skipped unless it has its library and Python module.
if(DPFORCE_PLUGIN AND LAMMPS_EXECUTABLE AND EXISTS ${LAMMPS_SOURCE_DIR}/../python/lammps)
  cmake_path(GET LAMMPS_EXECUTABLE PARENT_PATH lammps_bin)
  list(APPEND changes PYTHONPATH=path_list_append:${LAMMPS_SOURCE_DIR}/../python
    LD_LIBRARY_PATH=path_list_prepend:${lammps_bin} PATH=path_list_append:${lammps_bin}
    LAMMPS_PLUGIN_PATH=set:$<TARGET_FILE_DIR:dpforceplugin>)
endif()

foreach(name c_api calculator commands deep_pot like_deepmd manual sharing tensors)
  if(DPFORCE_TEST_PYTHON)
    add_test(NAME python.${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
      COMMAND ${DPFORCE_TEST_PYTHON} -m pytest -q -rs -p no:cacheprovider test_${name}.py
        --basetemp ${CMAKE_CURRENT_BINARY_DIR}/${name})
  else()
    add_test(NAME python.${name} COMMAND sh -c "echo 'Set DPFORCE_TEST_PYTHON.'; exit 77")
  endif()
  set_tests_properties(python.${name} PROPERTIES
    LABELS "python;cpu" SKIP_RETURN_CODE 77 ENVIRONMENT_MODIFICATION "${changes}")
endforeach()
