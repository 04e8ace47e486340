add_executable(soak cut.c judge.c plan.c rank.c round.c soak.c traffic.c)
target_link_libraries(soak PRIVATE host-support)
set_target_properties(soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/soak)
