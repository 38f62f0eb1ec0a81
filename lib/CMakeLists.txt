add_library(dpforce STATIC src/error.c src/net.c)
target_include_directories(dpforce PUBLIC include PRIVATE src)
target_link_libraries(dpforce PRIVATE m)
