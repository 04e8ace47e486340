/* A kernel without the mlx5 route's code. */
#define RUNNER run_without_code
#include "kernel.cuh"
