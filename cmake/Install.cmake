# No installed file names the prefix, so that it can be chosen at install time, and moved.
include(CMakePackageConfigHelpers)

write_basic_package_version_file(weft-config-version.cmake VERSION ${PROJECT_VERSION}
                                 COMPATIBILITY SameMajorVersion)
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name weft weft-static weft-shmem)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
endforeach()

set(manual ${CMAKE_INSTALL_DATAROOTDIR}/doc/weft)
get_filename_component(examples ${manual}/examples ABSOLUTE BASE_DIR ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH examples_to_package ${examples} ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/weft)
configure_file(cmake/examples.cmake.in installed/CMakeLists.txt @ONLY)

# weft_install_guides(NAME PC_NAMES...): what leads to the libraries of the export set NAME, in the
# component NAME: CMake's and pkg-config's files, the manual and the examples.
function(weft_install_guides name)
  set(source ${PROJECT_SOURCE_DIR})
  set(built ${PROJECT_BINARY_DIR})
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ${name})
  install(EXPORT ${name} NAMESPACE weft:: FILE weft-targets.cmake
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
  install(FILES ${source}/cmake/weft-config.cmake ${built}/weft-config-version.cmake
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
  foreach(pc IN LISTS ARGN)
    install(FILES ${built}/${pc}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  endforeach()
  install(FILES ${source}/README.md DESTINATION ${manual})
  install(DIRECTORY ${source}/docs DESTINATION ${manual})
  install(DIRECTORY ${source}/examples DESTINATION ${manual}
          FILES_MATCHING REGEX "\\.(c|h|cu|py)$" PATTERN __pycache__ EXCLUDE)
  install(FILES ${built}/installed/CMakeLists.txt DESTINATION ${manual}/examples)
endfunction()

# The wheel has a choice of its own.
if(NOT WEFT_PYTHON)
  install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(TARGETS weft weft_static weft_shmem EXPORT weft INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  weft_install_guides(weft weft weft-static weft-shmem)
  if(WEFT_PROGRAMS)
    install(TARGETS weft-cli)
  endif()
endif()
