# CPack reads this for a build that leaves out some cards. The archive's name then says so.
string(JOIN _ architectures ${CPACK_DPFORCE_ARCHITECTURES})
string(APPEND CPACK_PACKAGE_FILE_NAME -only-sm${architectures})
message(WARNING "${CPACK_PACKAGE_FILE_NAME} does not cover all cards. For one that does, use "
  "./run package, or configure with -D DPFORCE_NATIVE=off -U CMAKE_CUDA_ARCHITECTURES.")
