/* A program that uses MPI too. Its first weft_team_join comes `before` MPI_Init, or `after`. */
#include <weft/mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_RANKS 16
#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__))

static const weft_team_options options = {.gpu = WEFT_GPU_NONE};

static void fail(int line)
{
    printf("line %d: %s\n", line, weft_last_error());
    exit(1);
}

/* The two have the same ranks, in the same order. */
static void compare(weft_team *team, MPI_Comm communicator, int mine)
{
    int size, by_mpi[MOST_RANKS] = {0}, by_weft[MOST_RANKS] = {0};
    MPI_Comm_size(communicator, &size);
    CHECK(size <= MOST_RANKS && weft_team_size(team) == size);
    MPI_Allgather(&mine, 1, MPI_INT, by_mpi, 1, MPI_INT, communicator);
    CHECK(weft_team_all_gather(team, &mine, by_weft, sizeof mine) == WEFT_OK);
    CHECK(memcmp(by_mpi, by_weft, sizeof by_mpi) == 0);
}

int main(int argc, char **argv)
{
    weft_team *first = NULL, *part, *last;
    int rank, size;
    CHECK(weft_team_join_mpi(MPI_COMM_WORLD, &options, &part) == WEFT_INVALID);
    if (strcmp(argv[1], "before") == 0)
        CHECK(weft_team_join(&options, &first) == WEFT_OK);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!first)
        CHECK(weft_team_join(&options, &first) == WEFT_OK);
    compare(first, MPI_COMM_WORLD, rank);

    MPI_Comm backwards;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &backwards);
    CHECK(weft_team_join_mpi(MPI_COMM_NULL, &options, &part) == WEFT_INVALID);
    CHECK(weft_team_join_mpi(backwards, &options, &part) == WEFT_OK);
    compare(part, backwards, rank);
    MPI_Finalize();

    CHECK(weft_team_meet(part) == WEFT_OK);
    CHECK(weft_team_join(&options, &last) == WEFT_OK && weft_team_rank(last) == rank);
    weft_team_leave(last);
    weft_team_leave(part);
    weft_team_leave(first);
    printf("%d/%d is right\n", rank, size);
    return 0;
}
