cmake_minimum_required(VERSION 3.24)
project(molecule LANGUAGES C)

find_package(dpforce 0.3 REQUIRED)
add_executable(molecule molecule.c)
target_link_libraries(molecule PRIVATE dpforce::dpforce)
