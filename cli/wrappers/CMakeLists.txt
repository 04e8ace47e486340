# Each finds the rest of Weft relative to itself, so that an installation can be moved.
function(weft_wrappers folder seen_as include lib bin)
  foreach(part include lib bin)
    file(RELATIVE_PATH to_${part} ${seen_as} ${${part}})
  endforeach()
  configure_file(oshrun.in ${folder}/oshrun @ONLY)
  set(variable SHMEM_CC)
  set(compiler cc)
  configure_file(oshcc.in ${folder}/oshcc @ONLY)
  set(variable SHMEM_CXX)
  set(compiler c++)
  configure_file(oshcc.in ${folder}/oshc++ @ONLY)
endfunction()

set(built ${PROJECT_BINARY_DIR}/libexec/weft/bin)
weft_wrappers(${built} ${built} ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/lib
              ${PROJECT_BINARY_DIR}/bin)
weft_wrappers(${CMAKE_CURRENT_BINARY_DIR}/installed ${CMAKE_INSTALL_PREFIX}/libexec/weft/bin
              ${CMAKE_INSTALL_FULL_INCLUDEDIR} ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/installed/ DESTINATION libexec/weft/bin
        USE_SOURCE_PERMISSIONS)
