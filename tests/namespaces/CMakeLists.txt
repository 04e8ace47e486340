add_executable(all-to-all all_to_all.c)
target_link_libraries(all-to-all PRIVATE harness)
add_executable(two-channels two_channels.c)
target_link_libraries(two-channels PRIVATE harness)
add_executable(lossy-cable lossy_cable.c)
set_target_properties(all-to-all two-channels lossy-cable PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/namespaces)
