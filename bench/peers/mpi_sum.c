/* Microseconds for MPI_Allreduce of floats, for each size given, with the data checked. */
#include "sums.h"

#include <mpi.h>

static void sum(float *to, const float *from, size_t count, int calls)
{
    for (int i = 0; i < calls; i++)
        MPI_Allreduce(from, to, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static double slower(double mine)
{
    double most;
    MPI_Allreduce(&mine, &most, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return most;
}

int main(int argc, char **argv)
{
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 1; i < argc; i++) {
        size_t count = count_of(argv[i]);
        float *from = calloc(count, sizeof *from), *to = calloc(count, sizeof *to);
        need(ranks == 2 && from && to, "this needs two ranks and their memory");
        fill_terms(from, count);
        time_sums(to, from, count, sum, slower);
        check_sums(to, count);
        free(from);
        free(to);
    }
    if (me == 0)
        printf("with Open MPI %d.%d's MPI_Allreduce\n", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION);
    MPI_Finalize();
    return 0;
}
