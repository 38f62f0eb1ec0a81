find_path(JANSSON_INCLUDE_DIR jansson.h REQUIRED)
find_library(JANSSON_LIBRARY NAMES libjansson.a jansson REQUIRED)

add_executable(dpforce_tool check.c crystal.c info.c main.c)
set_target_properties(dpforce_tool PROPERTIES OUTPUT_NAME dpforce)
target_compile_definitions(dpforce_tool PRIVATE DPFORCE_VERSION="${PROJECT_VERSION}")
target_include_directories(dpforce_tool SYSTEM PRIVATE ${JANSSON_INCLUDE_DIR})
target_link_libraries(dpforce_tool PRIVATE dpforce_shared ${JANSSON_LIBRARY} m)
