set(GREATEST_DIR "" CACHE PATH "The folder that holds greatest.h; it is fetched if this is empty")
if(NOT GREATEST_DIR)
  include(FetchContent)
  FetchContent_Declare(greatest
    GIT_REPOSITORY https://github.com/silentbicycle/greatest.git
    GIT_TAG v1.3.1)
  FetchContent_MakeAvailable(greatest)
  set(GREATEST_DIR ${greatest_SOURCE_DIR})
endif()

add_library(test_support STATIC support/atoms.c support/cases.c support/harness.c support/outcome.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/lib/src)
target_include_directories(test_support SYSTEM PUBLIC ${GREATEST_DIR})
target_compile_definitions(test_support PUBLIC GREATEST_USE_LONGJMP=0)
target_link_libraries(test_support PUBLIC dpforce m)

# Builds test_NAME.c, and adds an entry for each DEVICE.PRECISION that follows the name.
function(add_library_test name)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE test_support)
  foreach(backend IN LISTS ARGN)
    string(REPLACE "." ";" arguments ${backend})
    list(GET arguments 0 device)
    add_test(NAME lib.${name}.${backend} COMMAND test_${name} ${arguments}
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(lib.${name}.${backend} PROPERTIES SKIP_RETURN_CODE 77 LABELS ${device})
  endforeach()
endfunction()

set(on_cpu cpu.double cpu.mixed)
set(on_gpu gpu.double gpu.mixed)
foreach(name IN ITEMS engine faults fixtures own_models sizes slopes symmetry)
  add_library_test(${name} reference.double ${on_cpu} ${on_gpu})
endforeach()
add_library_test(formatter ${on_cpu} ${on_gpu})
add_library_test(reader reference.double)
add_library_test(arguments reference.double)

add_library(test_header OBJECT header_in_c11.c header_in_cxx.cpp)
set_target_properties(test_header PROPERTIES C_EXTENSIONS off CXX_EXTENSIONS off)
target_link_libraries(test_header PRIVATE dpforce)
target_link_libraries(test_arguments PRIVATE test_header)

if(DPFORCE_CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_library_test(device_arrays ${on_gpu})
  target_link_libraries(test_device_arrays PRIVATE CUDA::cudart_static)
endif()
