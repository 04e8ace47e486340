# hipcc is driven by custom commands, as nvcc is.

set(WEFT_HAVE_HIP OFF)
if(WEFT_HIP AND NOT CMAKE_CROSSCOMPILING)
  find_program(WEFT_HIPCC hipcc PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin)
  if(WEFT_HIPCC)
    get_filename_component(hip_root ${WEFT_HIPCC} REALPATH)
    get_filename_component(hip_root ${hip_root}/../.. ABSOLUTE)
    find_library(WEFT_HIP_LIBRARY amdhip64 HINTS ${hip_root}/lib)
  endif()
  if(WEFT_HIPCC AND WEFT_HIP_LIBRARY)
    set(WEFT_HAVE_HIP ON)
  endif()
endif()
message(STATUS "Weft's code for AMD GPUs: ${WEFT_HAVE_HIP}")

set(for_amd gfx90a)
if(CMAKE_HIP_ARCHITECTURES)
  set(for_amd ${CMAKE_HIP_ARCHITECTURES})
endif()
set(WEFT_HIP_ARCHITECTURES "${for_amd}" CACHE STRING
    "AMD GPUs that the library's kernels and the programs are compiled for; they run on no other")

# weft_hipcc(OUTPUT SOURCE FLAGS...)
function(weft_hipcc output source)
  list(TRANSFORM WEFT_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE flags)
  # It warns of each loop that it was asked to unroll, and has not.
  list(APPEND flags -Wall -Wno-pass-failed)
  if(WEFT_WERROR)
    list(APPEND flags -Werror)
  endif()
  get_filename_component(source ${source} ABSOLUTE)
  # Where nvcc is installed too, hipcc would hand the file on to that.
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd ${WEFT_HIPCC} -x hip -std=c++17 -O2 ${flags}
            ${ARGN} -I${PROJECT_SOURCE_DIR}/include -MD -MF ${output}.d -o ${output} ${source}
    DEPENDS ${source}
    DEPFILE ${output}.d
    VERBATIM)
endfunction()

# weft_hip_sources(TARGET SOURCES... [FLAGS ...]): compiles them as HIP into a C target.
function(weft_hip_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" FLAGS)
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    get_filename_component(name ${source} NAME_WE)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}-${name}.hip.o)
    weft_hipcc(${object} ${source} -c -fPIC ${arg_FLAGS})
    target_sources(${target} PRIVATE ${object})
  endforeach()
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(${target} PRIVATE ${WEFT_HIP_LIBRARY} stdc++ m)
endfunction()
