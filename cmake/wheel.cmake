# What pip puts in the package's folder. A wheel holds no links, so the library has one name.
set_property(TARGET dpforce_shared PROPERTY VERSION)
set_property(TARGET dpforce_shared PROPERTY SOVERSION)
# Unlike a RUNPATH, an RPATH also serves the libraries that are bundled here.
set(targets dpforce_tool dpforce_shared)
if(DPFORCE_PLUGIN)
  list(APPEND targets dpforceplugin)
  install(TARGETS dpforceplugin RUNTIME_DEPENDENCY_SET needed
    LIBRARY DESTINATION lib/dpforce COMPONENT wheel)
endif()
foreach(target IN LISTS targets)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/..;$ORIGIN")
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()

install(TARGETS dpforce_tool dpforce_shared RUNTIME_DEPENDENCY_SET needed
  RUNTIME DESTINATION bin COMPONENT wheel LIBRARY DESTINATION lib COMPONENT wheel)
install(TARGETS deepmd_c LIBRARY DESTINATION lib/deepmd_c COMPONENT wheel)
install(FILES lib/include/dpforce.h DESTINATION include COMPONENT wheel)
# All that they link, such as OpenMP's runtime, but for the C and C++ runtimes of every Linux.
install(RUNTIME_DEPENDENCY_SET needed
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
  LIBRARY DESTINATION lib COMPONENT wheel)
