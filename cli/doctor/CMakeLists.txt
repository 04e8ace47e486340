# Objects, so that the tests can link a copy whose kernels are the fake driver's.
add_library(doctor OBJECT alone.c checks.c exchange.c host.c json.c main.c paths.c probes_gpu.c
                          probes_network.c probes_system.c text.c trial.c)
target_include_directories(doctor PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(doctor PUBLIC weft_command weft_static Threads::Threads)

# `weft doctor` finds it here, relative to itself.
add_executable(weft-doctor)
target_link_libraries(weft-doctor PRIVATE doctor)
if(WEFT_HAVE_CUDA OR WEFT_HAVE_HIP)
  target_sources(weft-doctor PRIVATE kernels.c)
  target_include_directories(weft-doctor PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(weft-doctor PRIVATE "TO_LIBRARY=\"${WEFT_TO_LIBRARY}\"")
  add_dependencies(weft-doctor weft)
endif()
set_target_properties(weft-doctor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/weft)
install(TARGETS weft-doctor DESTINATION libexec/weft)
