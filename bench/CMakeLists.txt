find_package(CUDAToolkit REQUIRED)
add_executable(time_kernels time_kernels.c)
target_include_directories(time_kernels PRIVATE ../lib/src)
target_link_libraries(time_kernels PRIVATE dpforce CUDA::cudart_static m)
