# The objects join the library. The runtime is static, so that a node with no driver can load it.
find_package(CUDAToolkit 12.0 REQUIRED)

# Hopper's machine code is for sm_90a, which has wgmma.
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(CMAKE_CUDA_COMPILER_ID STREQUAL NVIDIA)
  list(TRANSFORM architectures REPLACE "^90$" "90a-real;90-virtual")
  list(TRANSFORM architectures REPLACE "^90-real$" "90a-real")
endif()

function(add_cuda_objects name)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  target_compile_features(${name} PRIVATE cuda_std_17)
  target_include_directories(${name} PRIVATE . ../lib/include ../lib/src
    "$<$<CUDA_COMPILER_ID:Clang>:${CUDAToolkit_INCLUDE_DIRS}>") # nvcc finds CUB itself
  target_compile_options(${name} PRIVATE
    $<$<CUDA_COMPILER_ID:NVIDIA>:-Xcompiler=-Wall,-Wextra -Xfatbin=-compress-all>)
  target_sources(dpforce PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

add_cuda_objects(cuda_common backend.cu frame/atoms.cu frame/centers_by_type.cu frame/exclusions.cu
  frame/formatter.cu frame/results.cu graph/edge_finder.cu graph/embedding.cu graph/runner.cu
  local/fallback_rows.cu runtime/runtime.cu)
add_cuda_objects(cuda_equivariant graph/equivariant/convolution.cu graph/equivariant/grid_product.cu
  graph/equivariant/radial_sum.cu graph/equivariant/turned_scalars.cu)
add_cuda_objects(cuda_mesh mesh/fft.cu mesh/mesh.cu)
add_cuda_objects(cuda_cell frame/cell_space.cu frame/joined_candidates.cu)
foreach(real IN ITEMS double float)
  add_cuda_objects(cuda_${real} graph/attention.cu graph/bilinear.cu graph/by_row.cu graph/functions.cu
    graph/kernels.cu graph/linear.cu graph/message.cu graph/symmetrize.cu local/descriptor/dpa4c.cu
    local/descriptor/poly_methods.cu local/net_on_chip.cu local/pipeline.cu
    local/streamed_net/streamed_net.cu)
  target_compile_definitions(cuda_${real} PRIVATE DPF_REAL=${real})
endforeach()
set_target_properties(dpforce PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(dpforce PRIVATE CUDA::cudart_static)
