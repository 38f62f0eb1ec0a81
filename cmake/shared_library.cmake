# libdpforce.so holds all of the static library and its dependencies, and shows only dpforce.h.
add_library(dpforce_shared SHARED ${PROJECT_SOURCE_DIR}/lib/include/dpforce.h)
set(exports ${PROJECT_SOURCE_DIR}/lib/exports.map)
set_target_properties(dpforce_shared PROPERTIES
  OUTPUT_NAME dpforce EXPORT_NAME dpforce LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION 0.3 # the oldest version whose programs still run
  LINK_DEPENDS ${exports})
target_include_directories(dpforce_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib/include>)
target_link_libraries(dpforce_shared PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,dpforce>)
# nodelete: the CUDA and OpenMP runtimes do not survive being unloaded.
target_link_options(dpforce_shared PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
