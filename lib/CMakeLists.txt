find_program(PROTOC_C NAMES protoc-c protoc-gen-c NAMES_PER_DIR REQUIRED)
set(protoc ${PROTOC_C})
if(PROTOC_C MATCHES "protoc-gen-c$") # newer releases of protobuf-c have only this plugin for protoc
  find_program(PROTOC protoc REQUIRED)
  set(protoc ${PROTOC} --plugin=${PROTOC_C})
endif()
find_path(PROTOBUF_C_INCLUDE_DIR protobuf-c/protobuf-c.h REQUIRED)
# Static where there is one, so that the plugin needs nothing installed beside it. NAMES_PER_DIR
# keeps the system's archive from being paired with another prefix's header.
find_library(PROTOBUF_C_LIBRARY NAMES libprotobuf-c.a protobuf-c NAMES_PER_DIR REQUIRED)
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(MINIZIP_LIBRARY NAMES libminizip.a minizip NAMES_PER_DIR REQUIRED)
find_path(JANSSON_INCLUDE_DIR jansson.h REQUIRED)
find_library(JANSSON_LIBRARY NAMES libjansson.a jansson NAMES_PER_DIR REQUIRED)
find_library(ZLIB_LIBRARY NAMES libz.a z NAMES_PER_DIR REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/tf_graph.pb-c.c ${generated}/tf_graph.pb-c.h
  COMMAND ${protoc} --c_out=${generated} tf_graph.proto
  DEPENDS src/readers/tensorflow/tf_graph.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/src/readers/tensorflow
  VERBATIM)

add_library(dpforce STATIC
  ${generated}/tf_graph.pb-c.c
  src/api/batch.c
  src/api/cell.c
  src/api/engine.c
  src/api/exclusions.c
  src/api/formatter.c
  src/api/group.c
  src/api/lattice.c
  src/api/linear.c
  src/api/long_range.c
  src/api/mesh.c
  src/api/type_tracker.c
  src/api/watch.c
  src/backend/cell_space.c
  src/base/error.c
  src/base/polynomials.c
  src/base/pool.c
  src/graph/adjoint.c
  src/graph/bilinear.c
  src/graph/bound_op.c
  src/graph/builder.c
  src/graph/edges.c
  src/graph/embedding.c
  src/graph/harmonics.c
  src/graph/matrix.c
  src/graph/message.c
  src/graph/models/dpa2.c
  src/graph/models/dpa3.c
  src/graph/models/dpa4.c
  src/graph/models/dpa4_convolution.c
  src/graph/models/dpa4_fitting.c
  src/graph/models/dpa4_frames.c
  src/graph/models/dpa4_fused.c
  src/graph/models/dpa4_nodes.c
  src/graph/planner.c
  src/graph/program.c
  src/graph/radial.c
  src/graph/recompute.c
  src/host/candidates.c
  src/host/chunks.c
  src/host/edges.c
  src/host/ewald.c
  src/host/exclusions.c
  src/host/graph_runner.c
  src/host/host_frame.c
  src/host/key_sort.c
  src/host/neighbors.c
  src/host/soft_min_switch.c
  src/host/stage_layout.c
  src/host/stages.c
  src/model/dpa4c.c
  src/model/dpa4c_readout.c
  src/model/embedding.c
  src/model/model.c
  src/model/net.c
  src/model/stored_table.c
  src/readers/common/fittings.c
  src/readers/common/linear.c
  src/readers/common/parts.c
  src/readers/common/reading.c
  src/readers/common/validate.c
  src/readers/load.c
  src/readers/pytorch/container/archive.c
  src/readers/pytorch/container/json.c
  src/readers/pytorch/container/module_view.c
  src/readers/pytorch/container/pickle.c
  src/readers/pytorch/container/state_dict.c
  src/readers/pytorch/container/storages.c
  src/readers/pytorch/modules/classes.c
  src/readers/pytorch/modules/descriptor.c
  src/readers/pytorch/modules/dpa1.c
  src/readers/pytorch/modules/dpa2.c
  src/readers/pytorch/modules/dpa3.c
  src/readers/pytorch/modules/dpa4.c
  src/readers/pytorch/modules/dpa4_blocks.c
  src/readers/pytorch/modules/dpa4_fitting.c
  src/readers/pytorch/modules/dpa4_reading.c
  src/readers/pytorch/modules/dpa4c.c
  src/readers/pytorch/modules/electrons.c
  src/readers/pytorch/modules/exclusions.c
  src/readers/pytorch/modules/fitting.c
  src/readers/pytorch/modules/linear.c
  src/readers/pytorch/modules/message_passing.c
  src/readers/pytorch/modules/model.c
  src/readers/pytorch/modules/net.c
  src/readers/pytorch/modules/tensor.c
  src/readers/pytorch/modules/type_embedding.c
  src/readers/pytorch/pt.c
  src/readers/pytorch/pt2.c
  src/readers/pytorch/pt2_dpa4.c
  src/readers/pytorch/pt_dpa4.c
  src/readers/pytorch/pt_dpa4c.c
  src/readers/pytorch/pt_message_passing.c
  src/readers/pytorch/pt_modules.c
  src/readers/pytorch/pt_settings.c
  src/readers/pytorch/pth.c
  src/readers/pytorch/zip_formats.c
  src/readers/tensorflow/pb.c
  src/readers/tensorflow/pb_angular.c
  src/readers/tensorflow/pb_attention.c
  src/readers/tensorflow/pb_derivatives.c
  src/readers/tensorflow/pb_descriptor.c
  src/readers/tensorflow/pb_environment.c
  src/readers/tensorflow/pb_features.c
  src/readers/tensorflow/pb_fitting.c
  src/readers/tensorflow/pb_linear.c
  src/readers/tensorflow/pb_long_range.c
  src/readers/tensorflow/pb_net.c
  src/readers/tensorflow/pb_short_range.c
  src/readers/tensorflow/pb_slices.c
  src/readers/tensorflow/pb_tensor.c
  src/readers/tensorflow/pb_triplets.c
  src/readers/tensorflow/pb_types.c
  src/readers/tensorflow/tf_graph.c
  src/readers/tensorflow/tf_graph_pattern.c
  src/reference/attention.c
  src/reference/backend.c
  src/reference/center.c
  src/reference/descriptor.c
  src/reference/dpa4c.c
  src/tables/dpa4c.c
  src/tables/pair_spline.c
  src/tables/piecewise_poly.c
  src/tables/sensitivity.c
  src/tables/slope_correction.c
  src/tables/spline_fit.c
  src/tables/tables.c)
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
