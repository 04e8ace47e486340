add_executable(all-to-all all_to_all.c)
target_link_libraries(all-to-all PRIVATE harness)
add_executable(lossy-cable lossy_cable.c)
set_target_properties(all-to-all lossy-cable PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/namespaces)
