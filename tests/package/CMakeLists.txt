# The products as a user meets them: the tool, the archive, loading the plugin, and the examples.
set(environment BUILD=${PROJECT_BINARY_DIR} VERSION=${PROJECT_VERSION} CC=${CMAKE_C_COMPILER}
  CMAKE=${CMAKE_COMMAND} CPACK=${CMAKE_CPACK_COMMAND} TOOL=$<TARGET_FILE:dpforce_tool>
  LMP=${LAMMPS_EXECUTABLE} RELEASE=${lammps_release} PYTHON=${DPFORCE_TEST_PYTHON} DPFORCE_DEVICE=cpu)
set(scripts tool archive links)
if(DPFORCE_PLUGIN)
  list(APPEND environment PLUGIN=$<TARGET_FILE:dpforceplugin>)
  if(LAMMPS_EXECUTABLE)
    list(APPEND scripts loading examples)
  endif()
else()
  list(APPEND environment PLUGIN=)
endif()

foreach(name IN LISTS scripts)
  add_test(NAME package.${name} COMMAND bash tests/package/test_${name}.sh
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(package.${name} PROPERTIES LABELS "package;cpu"
    ENVIRONMENT "${environment};SCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${name}")
endforeach()
