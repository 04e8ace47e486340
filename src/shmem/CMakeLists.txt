file(GLOB sources CONFIGURE_DEPENDS *.c)

# Only shared: in a static program, libc's own variables would become symmetric too.
add_library(weft_shmem SHARED ${sources})
add_library(weft::shmem ALIAS weft_shmem)
target_link_libraries(weft_shmem PUBLIC weft PRIVATE Threads::Threads)
target_link_options(weft_shmem PRIVATE LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shmem.map)
set_property(TARGET weft_shmem APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/shmem.map)
set_target_properties(weft_shmem PROPERTIES OUTPUT_NAME weft-shmem EXPORT_NAME shmem
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set_property(SOURCE loops.c APPEND PROPERTY COMPILE_OPTIONS -fopenmp-simd $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
