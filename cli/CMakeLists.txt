add_executable(weft-cli attempt.c check.c child.c forward.c gpus.c helper.c hosts.c main.c mps.c
                        options.c output.c ranks.c run.c service.c signals.c supervise.c tree.c)
set_target_properties(weft-cli PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft-cli PRIVATE weft_base weft_trace)

add_subdirectory(doctor)
add_subdirectory(wrappers)
