# What `cmake --install` and `cpack` deliver. Every path inside is relative, so the tree can move.
include(CMakePackageConfigHelpers)

set_target_properties(dpforce_tool PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS dpforce_tool DESTINATION bin)
install(TARGETS dpforce_shared EXPORT dpforce DESTINATION lib INCLUDES DESTINATION include)
install(FILES lib/include/dpforce.h DESTINATION include)
install(TARGETS deepmd_c DESTINATION lib/deepmd_c)
if(DPFORCE_PLUGIN)
  # LAMMPS loads every plugin in a folder on LAMMPS_PLUGIN_PATH, so ours has a folder to itself.
  install(TARGETS dpforceplugin DESTINATION lib/dpforce)
endif()

install(EXPORT dpforce NAMESPACE dpforce:: FILE dpforceConfig.cmake DESTINATION lib/cmake/dpforce)
write_basic_package_version_file(dpforceConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dpforceConfigVersion.cmake DESTINATION lib/cmake/dpforce)
configure_file(cmake/dpforce.pc.in dpforce.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dpforce.pc DESTINATION lib/pkgconfig)

# The manual may link only to these.
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/dpforce COMPONENT manual)
install(FILES plugin/LICENSE DESTINATION share/dpforce/plugin COMPONENT manual)
install(DIRECTORY docs examples DESTINATION share/dpforce COMPONENT manual
  PATTERN .gitignore EXCLUDE PATTERN *.out EXCLUDE PATTERN log.lammps EXCLUDE)

set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES on)
if(DPFORCE_CUDA)
  string(REGEX MATCH "^[0-9]+" cuda_major ${CUDAToolkit_VERSION})
  set(device_tag cuda${cuda_major})
else()
  set(device_tag cpu)
endif()
string(JOIN - CPACK_PACKAGE_FILE_NAME
  dpforce ${PROJECT_VERSION} ${lammps_tag} ${device_tag} ${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
