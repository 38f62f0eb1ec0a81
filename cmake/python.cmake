# The Python package beside the library, in lib/python, as `dpforce test` runs it. It finds the
# library and the tool where a wheel has them, in its own lib/ and bin/, which here hold links.
set(package ${PROJECT_BINARY_DIR}/lib/python/dpforce)
file(MAKE_DIRECTORY ${package}/lib ${package}/bin)
file(CREATE_LINK ../../../libdpforce.so ${package}/lib/libdpforce.so SYMBOLIC)
file(CREATE_LINK ../../../../bin/dpforce ${package}/bin/dpforce SYMBOLIC)
install(DIRECTORY ${package}/lib ${package}/bin DESTINATION lib/python/dpforce)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python
  python/__main__.py python/dpforce/[a-z]* python/dpforce/__init__.py)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/${source} ${package}/../${source} SYMBOLIC)
endforeach()
# What pip would record, so that dpdata finds the driver.
set(metadata ${package}-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: dpforce\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[dpdata.plugins]\ndpforce = dpforce.driver\n")

install(DIRECTORY ${metadata} DESTINATION lib/python)
install(FILES python/__main__.py DESTINATION lib/python)
install(DIRECTORY python/dpforce DESTINATION lib/python PATTERN __pycache__ EXCLUDE)
