add_executable(weft-bench main.c benchmarks.c buffer.c cpu.c measure.c messages.c options.c report.c
                          series.c sizes.c start.c svg.c sweep.c team.c
                          collective/cpu_runner.c collective/experts.c collective/norm.c
                          collective/routing.c collective/stage.c collective/standard.c
                          collective/timing.c)
target_link_libraries(weft-bench PRIVATE weft weft_command Threads::Threads m)
if(WEFT_HAVE_CUDA)
  weft_cuda_sources(weft-bench echo.cu gpu.cu collective/gpu_runner.cu FLAGS -DWEFT_MLX5=$<BOOL:${WEFT_BENCH_MLX5}>)
  target_compile_definitions(weft-bench PRIVATE BENCH_GPU)
endif()

add_executable(weft-scale scale.c messages.c sizes.c team.c)
target_link_libraries(weft-scale PRIVATE weft weft_command ${CMAKE_DL_LIBS})

# `weft bench` finds its program here, relative to itself.
set_target_properties(weft-bench weft-scale PROPERTIES INSTALL_RPATH $ORIGIN/${WEFT_TO_LIBRARY}
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/weft)
install(TARGETS weft-bench weft-scale DESTINATION libexec/weft)
