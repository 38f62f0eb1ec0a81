# Sets has_cuda_compiler, and says why if there is none that can build the GPU back end.
# ./run keeps a fingerprint of nvcc in the cache, to have the search repeated when it changes.
message(DEBUG "nvcc under ./run: ${DPFORCE_RUN_NVCC}")
include(CheckLanguage)
check_language(CUDA)
set(has_cuda_compiler off)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "Building for the CPU only: there is no nvcc that works with this C++ compiler")
  return()
endif()

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner)
if(banner MATCHES "Cuda compilation tools, release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS 12.0)
  message(WARNING "Building for the CPU only: ${CMAKE_CUDA_COMPILER} is from CUDA "
    "${CMAKE_MATCH_1}, and the GPU back end needs 12.0 or later.")
else()
  set(has_cuda_compiler on)
endif()
