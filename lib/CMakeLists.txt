find_program(PROTOC_C protoc-c REQUIRED)
find_path(PROTOBUF_C_INCLUDE_DIR protobuf-c/protobuf-c.h REQUIRED)
# Static where there is one, so that the plugin needs nothing installed beside it.
find_library(PROTOBUF_C_LIBRARY NAMES libprotobuf-c.a protobuf-c REQUIRED)
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(MINIZIP_LIBRARY NAMES libminizip.a minizip REQUIRED)
find_path(JANSSON_INCLUDE_DIR jansson.h REQUIRED)
find_library(JANSSON_LIBRARY NAMES libjansson.a jansson REQUIRED)
find_library(ZLIB_LIBRARY NAMES libz.a z REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/graph.pb-c.c ${generated}/graph.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} graph.proto
  DEPENDS src/readers/graph.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/src/readers
  VERBATIM)

add_library(dpforce STATIC
  ${generated}/graph.pb-c.c
  src/active_types.c
  src/attention.c
  src/blend.c
  src/candidates.c
  src/cell.c
  src/cell_space.c
  src/centre.c
  src/curve.c
  src/descriptor.c
  src/embedding.c
  src/engine.c
  src/error.c
  src/formatter.c
  src/graph/adjoint.c
  src/graph/bound_op.c
  src/graph/builder.c
  src/graph/dpa2.c
  src/graph/dpa3.c
  src/graph/edges.c
  src/graph/message.c
  src/graph/planner.c
  src/graph/program.c
  src/graph/recompute.c
  src/host/edges.c
  src/host/graph_runner.c
  src/images.c
  src/key_sort.c
  src/model.c
  src/neighbours.c
  src/net.c
  src/pair_spline.c
  src/pool.c
  src/readers/archive.c
  src/readers/electrons.c
  src/readers/fittings.c
  src/readers/graph.c
  src/readers/graph_pattern.c
  src/readers/json.c
  src/readers/load.c
  src/readers/parts.c
  src/readers/pb.c
  src/readers/pb_angular.c
  src/readers/pb_attention.c
  src/readers/pb_derivatives.c
  src/readers/pb_descriptor.c
  src/readers/pb_environment.c
  src/readers/pb_features.c
  src/readers/pb_fitting.c
  src/readers/pb_net.c
  src/readers/pb_short_range.c
  src/readers/pb_slices.c
  src/readers/pb_triplets.c
  src/readers/pb_types.c
  src/readers/pickle.c
  src/readers/promises.c
  src/readers/pt.c
  src/readers/pt2.c
  src/readers/pt_modules.c
  src/readers/pth.c
  src/readers/pytorch_classes.c
  src/readers/pytorch_descriptor.c
  src/readers/pytorch_dpa1.c
  src/readers/pytorch_exclusions.c
  src/readers/pytorch_fitting.c
  src/readers/pytorch_model.c
  src/readers/pytorch_net.c
  src/readers/reading.c
  src/readers/state_dict.c
  src/readers/storages.c
  src/readers/view.c
  src/readers/zip_formats.c
  src/reference.c
  src/ripple.c
  src/scene.c
  src/sensitivity.c
  src/spline_fit.c
  src/stored_table.c
  src/tables.c
  src/watch.c)
add_subdirectory(src/cpu)
target_include_directories(dpforce PUBLIC include PRIVATE src)
target_include_directories(dpforce SYSTEM PRIVATE
  ${generated} ${PROTOBUF_C_INCLUDE_DIR} ${MINIZIP_INCLUDE_DIR} ${JANSSON_INCLUDE_DIR})
target_link_libraries(dpforce PRIVATE
  ${PROTOBUF_C_LIBRARY} ${JANSSON_LIBRARY} ${MINIZIP_LIBRARY} ${ZLIB_LIBRARY} m)
# Debian's archives are built for executables: they link into a shared object only if hidden.
target_link_options(dpforce INTERFACE
  LINKER:--exclude-libs,libprotobuf-c.a:libjansson.a:libminizip.a:libz.a)
# Jansson's archive also names stdin, in a way that a shared object cannot, in a function that is
# never called. There the name is given to a local symbol.
set(is_shared_object $<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>)
target_link_options(dpforce INTERFACE
  "$<${is_shared_object}:LINKER:--wrap=stdin$<COMMA>--defsym=__wrap_stdin=dpf_json_parse>")
