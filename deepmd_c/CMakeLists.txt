# DeePMD-kit's C library, for programs that link to it. It has a folder to itself, so that it takes
# the place of that one only where a user asks.
add_library(deepmd_c SHARED compute.c handle.c)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(deepmd_c PROPERTIES LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/deepmd_c INSTALL_RPATH $ORIGIN/..)
target_compile_definitions(deepmd_c PRIVATE DPFORCE_VERSION="${PROJECT_VERSION}")
target_include_directories(deepmd_c INTERFACE .)
target_link_libraries(deepmd_c PRIVATE dpforce_shared)
target_link_options(deepmd_c PRIVATE LINKER:--version-script=${exports})
