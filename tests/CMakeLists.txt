set(GREATEST_DIR "" CACHE PATH "The folder that holds greatest.h; it is fetched if this is empty")
if(NOT GREATEST_DIR)
  include(FetchContent)
  FetchContent_Declare(greatest
    GIT_REPOSITORY https://github.com/silentbicycle/greatest.git
    GIT_TAG v1.3.1)
  FetchContent_MakeAvailable(greatest)
  set(GREATEST_DIR ${greatest_SOURCE_DIR})
endif()

add_subdirectory(lib)
add_subdirectory(deepmd_c)
add_subdirectory(package)
add_subdirectory(python)
add_subdirectory(scripts)
if(DPFORCE_PLUGIN)
  add_subdirectory(plugin)
  add_subdirectory(lammps)
endif()
