target_sources(dpforce PRIVATE backend.c local/geometry.c local/rotation.c local/spline_poly.c
  settings.c)

find_package(OpenMP REQUIRED COMPONENTS C)
target_link_libraries(dpforce PRIVATE OpenMP::OpenMP_C)

# Compiles each kernels.c in both precisions, with the flags that follow the name.
function(add_instruction_set name)
  foreach(precision IN ITEMS double mixed)
    set(target dpf_kernels_${name}_${precision})
    add_library(${target} OBJECT graph/kernels.c local/kernels.c)
    target_include_directories(${target} PRIVATE .. ../../include)
    target_compile_definitions(${target} PRIVATE
      DPF_KERNELS=${target} DPF_OP_KERNELS=dpf_op_kernels_${name}_${precision}
      $<$<STREQUAL:${precision},mixed>:DPF_SINGLE>)
    # None of these reorders a sum or assumes that numbers are finite.
    target_compile_options(${target} PRIVATE
      -O3 -ffp-contract=fast -fno-math-errno -fno-trapping-math ${ARGN}
      $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>) # sanitizers keep loops from being vectorised
    target_sources(dpforce PRIVATE $<TARGET_OBJECTS:${target}>)
  endforeach()
endfunction()

add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
endif()
