file(GLOB base CONFIGURE_DEPENDS base/*.c)
file(GLOB trace CONFIGURE_DEPENDS trace/*.c)
file(GLOB rest CONFIGURE_DEPENDS gpu/*.c memory/*.c team/*.c engine/*.c check/*.c window/*.c route/*.c
                                 collective/*.c)

add_library(weft_base OBJECT ${base})
add_library(weft_trace OBJECT ${trace})
add_library(weft_rest OBJECT ${rest})
foreach(target weft_base weft_trace weft_rest)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -ffunction-sections)
endforeach()

# wf_name_caller looks for the frame of a collective call.
file(GLOB collective CONFIGURE_DEPENDS team/*.c window/*.c route/*.c collective/*.c)
set_property(SOURCE ${collective} APPEND PROPERTY COMPILE_OPTIONS -fno-optimize-sibling-calls)

# All but the ways that data takes is built for size.
file(GLOB cold CONFIGURE_DEPENDS */*.c)
list(FILTER cold EXCLUDE REGEX "/engine/(apply|combine|contact|engine|queue|receive|send|stage|task)\\.c$|/(mac|system|buffer|mapping|transfers|signals|until|vector|drive)\\.c$")
if(NOT WEFT_SANITIZE)
  set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
  set_property(SOURCE collective/vector.c APPEND PROPERTY COMPILE_OPTIONS -ftree-vectorize)
endif()
# Sums must have the same bits on every machine.
set_property(SOURCE collective/vector.c APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off -fno-trapping-math)

target_sources(weft_rest PRIVATE net/near.c)
if(WEFT_HAVE_NETWORK)
  target_sources(weft_rest PRIVATE net/choose.c net/load.c net/rails.c net/ranges.c net/transfers.c)
  target_include_directories(weft_rest SYSTEM PRIVATE ${WEFT_FABRIC_HEADERS})
else()
  target_sources(weft_rest PRIVATE net/absent.c)
  if(WEFT_NETWORK)
    set_source_files_properties(net/absent.c PROPERTIES COMPILE_DEFINITIONS WF_NO_HEADERS)
  endif()
endif()

if(WEFT_HAVE_VERBS)
  file(GLOB mlx5 CONFIGURE_DEPENDS mlx5/*.c)
  list(FILTER mlx5 EXCLUDE REGEX "/absent\\.c$")
  target_sources(weft_rest PRIVATE ${mlx5})
  target_include_directories(weft_rest SYSTEM PRIVATE ${WEFT_VERBS_HEADERS})
else()
  target_sources(weft_rest PRIVATE mlx5/absent.c)
endif()

set(images "")
set(hip_images "")
if(WEFT_HAVE_CUDA)
  set(flags -fatbin -Xfatbin=-compress-all -I${CMAKE_CURRENT_SOURCE_DIR})
  foreach(folder route collective)
    set(stem ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    weft_nvcc(${stem}.fatbin ${folder}/kernels.cu "${WEFT_KERNEL_ARCHITECTURES}" ${flags})
    weft_nvcc(${stem}-mlx5.fatbin ${folder}/kernels.cu "${WEFT_MLX5_ARCHITECTURES}" ${flags}
              -DWEFT_MLX5=1)
    list(APPEND images ${stem}.fatbin ${stem}-mlx5.fatbin)
  endforeach()
  target_sources(weft_rest PRIVATE ${images})
  set_source_files_properties(gpu/image.c PROPERTIES
    COMPILE_DEFINITIONS "WF_IMAGE_FOLDER=\"${CMAKE_CURRENT_BINARY_DIR}\"" OBJECT_DEPENDS "${images}")
endif()

if(WEFT_HAVE_HIP)
  foreach(folder route collective)
    set(stem ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    weft_hipcc(${stem}.hipfb ${folder}/kernels.cu --genco -I${CMAKE_CURRENT_SOURCE_DIR})
    weft_hipcc(${stem}-mlx5.hipfb ${folder}/kernels.cu --genco -I${CMAKE_CURRENT_SOURCE_DIR}
               -DWEFT_MLX5=1)
    list(APPEND hip_images ${stem}.hipfb ${stem}-mlx5.hipfb)
  endforeach()
  target_sources(weft_rest PRIVATE ${hip_images})
  set_property(SOURCE gpu/image.c APPEND PROPERTY OBJECT_DEPENDS ${hip_images})
  set_property(SOURCE gpu/image.c APPEND PROPERTY COMPILE_DEFINITIONS
               "WF_HIP_IMAGE_FOLDER=\"${CMAKE_CURRENT_BINARY_DIR}\"")
endif()

add_library(weft SHARED)
add_library(weft_static STATIC)
foreach(target weft weft_static)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:weft_base> $<TARGET_OBJECTS:weft_trace>
                                   $<TARGET_OBJECTS:weft_rest>)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME weft LINKER_LANGUAGE C
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_library(weft::${target} ALIAS ${target})
endforeach()
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(weft PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/weft.map)
set_property(TARGET weft APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/weft.map)
# Exit handlers and threads' destructors point into the library.
target_link_options(weft PRIVATE LINKER:-z,nodelete)
target_link_options(weft PRIVATE LINKER:--gc-sections)

add_subdirectory(shmem)
