# nvcc is driven by custom commands, so that CUDA stays optional, and so that one .c file can be
# built by both compilers.

set(WEFT_HAVE_CUDA OFF)
if(WEFT_CUDA)
  find_package(CUDAToolkit 12.1 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(WEFT_HAVE_CUDA ON)
  endif()
endif()
message(STATUS "Weft's GPU code: ${WEFT_HAVE_CUDA}")

# Machine code costs about a minute for each architecture, so a parent project gets only its own.
set(for_kernels "80;90;100;120")
set(for_mlx5 90)
set(for_programs "90;100")
if(NOT PROJECT_IS_TOP_LEVEL)
  string(REGEX MATCHALL "[0-9]+" wanted "${CMAKE_CUDA_ARCHITECTURES}")
  if(wanted)
    list(REMOVE_DUPLICATES wanted)
    set(for_kernels ${wanted})
  elseif(NOT CMAKE_CUDA_ARCHITECTURES MATCHES "^all")
    set(for_kernels native)
  endif()
  set(for_mlx5 "")
  set(for_programs ${for_kernels})
endif()
set(WEFT_KERNEL_ARCHITECTURES "${for_kernels}" CACHE STRING
    "GPUs that the library's kernels are compiled for, or native; others from sm_75 on use PTX")
set(WEFT_MLX5_ARCHITECTURES "${for_mlx5}" CACHE STRING "The same for their twins with the mlx5 route's code")
set(WEFT_PROGRAM_ARCHITECTURES "${for_programs}" CACHE STRING
    "The same for the examples, benchmarks and tests")

if(WEFT_HAVE_CUDA)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code
                  OUTPUT_VARIABLE WEFT_KNOWN_ARCHITECTURES)
  foreach(name KERNEL MLX5 PROGRAM)
    set(list "${WEFT_${name}_ARCHITECTURES}")
    if(NOT list MATCHES "^(native|[0-9]+(;[0-9]+)*)?$")
      message(FATAL_ERROR "WEFT_${name}_ARCHITECTURES is '${list}'; give native, or numbers such as '80;90'.")
    elseif(list STREQUAL "native")
      execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                      OUTPUT_VARIABLE found ERROR_QUIET TIMEOUT 60)
      string(REGEX MATCHALL "(^|\n)[0-9]+\\.[0-9]" found "${found}")
      string(REGEX REPLACE "[.\n]" "" WEFT_NATIVE_ARCHITECTURES "${found}")
      list(REMOVE_DUPLICATES WEFT_NATIVE_ARCHITECTURES)
    endif()
  endforeach()
endif()

# weft_nvcc(OUTPUT SOURCE ARCHITECTURES FLAGS...)
function(weft_nvcc output source architectures)
  set(flags "")
  set(ptx ON)
  if(architectures STREQUAL "native")
    set(architectures "${WEFT_NATIVE_ARCHITECTURES}")
    set(ptx OFF)
  endif()
  foreach(architecture IN LISTS architectures)
    if(WEFT_KNOWN_ARCHITECTURES MATCHES "sm_${architecture}\n")
      list(APPEND flags -gencode arch=compute_${architecture},code=sm_${architecture})
    else()
      set(ptx ON)
    endif()
  endforeach()
  if(ptx OR NOT flags)
    list(PREPEND flags -gencode arch=compute_75,code=compute_75)
  endif()
  if(WEFT_WERROR)
    list(APPEND flags -Werror all-warnings)
  endif()
  get_filename_component(source ${source} ABSOLUTE)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -x cu -std=c++17 -O2 --threads 0 ${flags} ${ARGN}
            -I${PROJECT_SOURCE_DIR}/include -MD -MF ${output}.d -o ${output} ${source}
    DEPENDS ${source}
    DEPFILE ${output}.d
    VERBATIM)
endfunction()

# weft_cuda_sources(TARGET SOURCES... [FLAGS ...]): compiles them as CUDA into a C target.
function(weft_cuda_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" FLAGS)
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    get_filename_component(name ${source} NAME_WE)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}-${name}.cu.o)
    weft_nvcc(${object} ${source} "${WEFT_PROGRAM_ARCHITECTURES}" -c -Xcompiler=-fPIC,-Wall ${arg_FLAGS})
    target_sources(${target} PRIVATE ${object})
  endforeach()
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(${target} PRIVATE CUDA::cudart_static stdc++ m)
endfunction()
