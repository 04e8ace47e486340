add_executable(fake-rank fake_rank.c)
target_link_libraries(fake-rank PRIVATE weft_base)
set_target_properties(fake-rank PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cli)

add_executable(fake-finder fake_finder.c)
target_link_libraries(fake-finder PRIVATE weft_base)

# In a folder of its own, so that only a test that asks for it finds it.
add_library(fake-driver MODULE fake_driver.c)
set_target_properties(
  fake-driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 C_VISIBILITY_PRESET default
                         LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cli/driver)

# The doctor with the fake driver's kernels, which a build without nvcc has too.
add_executable(fake-doctor spoil.c $<TARGET_OBJECTS:fake-image>)
target_link_libraries(fake-doctor PRIVATE doctor)
set_target_properties(fake-doctor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cli)
foreach(call host_put host_packet_wait host_multicast_store host_multicast_reduce
        host_multicast_load_reduce buffer_write team_suspend)
  target_link_options(fake-doctor PRIVATE LINKER:--wrap=weft_${call})
endforeach()
