# The scripts that build and check the project, against stand-in programs.
foreach(name IN ITEMS architectures gpu_check includes kernels)
  add_test(NAME scripts.${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.sh
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(scripts.${name} PROPERTIES LABELS "scripts;cpu"
    ENVIRONMENT "CMAKE=${CMAKE_COMMAND};SCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${name}")
endforeach()
