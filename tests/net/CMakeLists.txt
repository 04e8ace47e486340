weft_test(net-near near.c)
add_library(net-bed OBJECT bed.c)
target_link_libraries(net-bed PUBLIC harness)
weft_test(net-moving moving.c $<TARGET_OBJECTS:net-bed>)
if(NOT WEFT_HAVE_NETWORK)
  return()
endif()

include_directories(SYSTEM ${WEFT_FABRIC_HEADERS})
weft_test(net-sockets sockets.c $<TARGET_OBJECTS:net-bed>)

find_library(WEFT_FABRIC_LIBRARY libfabric.so.1 HINTS ${WEFT_FABRIC_HEADERS}/../lib)
if(NOT WEFT_FABRIC_LIBRARY)
  return()
endif()

# In a folder of its own, so that only a test that asks for it finds it.
add_library(shim SHARED shim/objects.c shim/providers.c shim/regions.c shim/traffic.c)
target_compile_definitions(shim PRIVATE SHIM_REAL_LIBRARY="${WEFT_FABRIC_LIBRARY}")
target_link_libraries(shim PUBLIC fake-headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(shim PROPERTIES OUTPUT_NAME fabric SUFFIX .so.1
                                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)

weft_fake_test(net-fabrics fabrics.c $<TARGET_OBJECTS:net-bed>)
target_link_libraries(test-net-fabrics PRIVATE shim)
weft_fake_test(net-routes routes.c)
target_link_libraries(test-net-routes PRIVATE shim)
