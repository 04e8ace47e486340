# The wheel's contents. pip builds this, with the package's folder as the prefix.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.SABIModule)

file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/include/weft/*.h)
add_custom_command(
  OUTPUT library.c
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/native/bind.py ${CMAKE_C_COMPILER}
          ${PROJECT_SOURCE_DIR}/include library.c
  DEPENDS native/bind.py ${headers}
  VERBATIM)
python_add_library(_library MODULE USE_SABI 3.10 WITH_SOABI ${CMAKE_CURRENT_BINARY_DIR}/library.c)
# The warnings would be about cffi's code.
target_compile_options(_library PRIVATE -w -Os)
target_link_libraries(_library PRIVATE weft)
set_target_properties(_library PROPERTIES INSTALL_RPATH $ORIGIN/lib)

python_add_library(_glue MODULE USE_SABI 3.10 WITH_SOABI native/dlpack.c native/gate.c native/glue.c
                   native/interrupt.c native/last.c)
# Python's tables of slots hold functions as void *.
target_compile_options(_glue PRIVATE -Wno-pedantic)
target_link_libraries(_glue PRIVATE Threads::Threads)

add_custom_target(wheel)
add_dependencies(wheel _library _glue weft-cli weft-doctor weft-bench weft-scale)
install(TARGETS _library _glue DESTINATION . COMPONENT wheel)
install(FILES _weft_backend.py DESTINATION ${SKBUILD_PLATLIB_DIR} COMPONENT wheel)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/weft DESTINATION include COMPONENT wheel)
# A wheel has no links. The library has the name that programs ask for, and the linker gets a script.
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS weft EXPORT wheel LIBRARY DESTINATION lib COMPONENT wheel NAMELINK_SKIP
        INCLUDES DESTINATION include)
file(GENERATE OUTPUT libweft.so CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:weft>)\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libweft.so DESTINATION lib COMPONENT wheel)
weft_install_guides(wheel weft)
install(TARGETS weft-cli DESTINATION bin COMPONENT wheel)
install(TARGETS weft-doctor weft-bench weft-scale DESTINATION libexec/weft COMPONENT wheel)

find_program(WEFT_CLANG clang DOC "The clang that compiles kernel.h for Triton")
if(NOT WEFT_CLANG)
  message(WARNING "clang was not found, so Triton kernels will not be able to use Weft")
  return()
endif()
# The second has the switch's code.
foreach(architecture 800 900)
  add_custom_command(
    OUTPUT triton-${architecture}.bc
    COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/native/bitcode.py ${WEFT_CLANG}
            ${PROJECT_SOURCE_DIR}/include ${architecture} triton-${architecture}.bc
    DEPENDS native/bitcode.py native/triton.c ${headers}
    VERBATIM)
  target_sources(wheel PRIVATE triton-${architecture}.bc)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/triton-${architecture}.bc DESTINATION lib COMPONENT wheel)
endforeach()
