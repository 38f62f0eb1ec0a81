add_executable(fuzz_model fuzz_model.c mutate_json.c mutate_pickle.c mutate_protobuf.c mutate_zip.c)
target_compile_definitions(fuzz_model PRIVATE _GNU_SOURCE)
target_link_libraries(fuzz_model PRIVATE dpforce ${MINIZIP_LIBRARY} ${JANSSON_LIBRARY})

# Other builds list the sources only for clang-tidy.
if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  target_link_options(fuzz_model PRIVATE -fsanitize=fuzzer)
  # Coverage of the mutators would mislead the fuzzer.
  target_compile_options(fuzz_model PRIVATE -fno-sanitize=fuzzer-no-link)
else()
  set_target_properties(fuzz_model PROPERTIES EXCLUDE_FROM_ALL on)
endif()
