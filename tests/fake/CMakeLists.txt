# The fakes are in folders of their own, so that only a test that asks for them finds them.
set(WEFT_FAKE_DIR ${PROJECT_BINARY_DIR}/tests/fake/lib CACHE INTERNAL "")

add_library(fake-headers INTERFACE)
target_include_directories(fake-headers INTERFACE . .. ${PROJECT_SOURCE_DIR}/src
                                                  ${PROJECT_SOURCE_DIR}/include)
# An RPATH, unlike a RUNPATH, wins over an LD_LIBRARY_PATH that has the real driver.
target_link_options(fake-headers INTERFACE LINKER:--disable-new-dtags,--no-as-needed)

add_library(fake-core OBJECT allocations.c areas.c contexts.c devices.c environment.c faults.c
                             handles.c kernels.c machine.c mappings.c multicast.c objects.c streams.c)
add_library(fake-image OBJECT image.c)
foreach(target fake-core fake-image)
  target_link_libraries(${target} PRIVATE fake-headers)
endforeach()

# The targets fake-cuda and fake-nvml, and fake-old-cuda and fake-old-nvml.
foreach(age "" old)
  string(JOIN - prefix fake ${age})
  add_library(${prefix}-cuda SHARED age.c $<TARGET_OBJECTS:fake-core>)
  target_link_libraries(${prefix}-cuda PUBLIC fake-headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  add_library(${prefix}-nvml SHARED nvml.c)
  target_link_libraries(${prefix}-nvml PUBLIC ${prefix}-cuda)
  set_target_properties(${prefix}-cuda PROPERTIES OUTPUT_NAME cuda)
  set_target_properties(${prefix}-nvml PROPERTIES OUTPUT_NAME nvidia-ml)
  foreach(target ${prefix}-cuda ${prefix}-nvml)
    set_target_properties(${target} PROPERTIES SUFFIX .so.1
                                               LIBRARY_OUTPUT_DIRECTORY ${WEFT_FAKE_DIR}/${age})
    # Both keep state, and the first has threads.
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
    if(age)
      target_compile_definitions(${target} PRIVATE FAKE_OLD)
      target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/old.map)
    endif()
  endforeach()
endforeach()

weft_fake_test(fake-product product.c ../conformance/host_calls.c)
weft_fake_test(fake-rules rules.c)

# The target fake-gdrapi: every version of GDRCopy, each in the folder gdrcopy-2.N.
add_custom_target(fake-gdrapi)
foreach(minor RANGE 6)
  add_library(fake-gdrapi-${minor} SHARED gdrapi.c)
  target_compile_definitions(fake-gdrapi-${minor} PRIVATE MINOR=${minor})
  target_link_libraries(fake-gdrapi-${minor} PRIVATE fake-cuda)
  set_target_properties(fake-gdrapi-${minor} PROPERTIES OUTPUT_NAME gdrapi SUFFIX .so.2
                        LIBRARY_OUTPUT_DIRECTORY ${WEFT_FAKE_DIR}/gdrcopy-2.${minor})
  add_dependencies(fake-gdrapi fake-gdrapi-${minor})
endforeach()

foreach(topic buffers buffer_faults buffer_maps signals)
  weft_fake_test(fake-${topic} ${topic}.c buffer_bed.c)
  target_link_libraries(test-fake-${topic} PRIVATE host-support)
  add_dependencies(test-fake-${topic} fake-gdrapi)
endforeach()

add_library(contracts OBJECT contract/basics.c contract/contract.c contract/memory.c
                             contract/streams.c contract/switch.c contract/virtual.c)
target_link_libraries(contracts PUBLIC harness fake-headers)
weft_fake_test(fake-contract contract/on_fake.c $<TARGET_OBJECTS:contracts>)
weft_test(gpu-contract contract/on_gpu.c $<TARGET_OBJECTS:contracts>)
set_target_properties(test-gpu-contract PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gpu-cases)
