/* Makes a team from an MPI communicator. All of it is here, so libweft needs no MPI. */
#ifndef WEFT_MPI_H
#define WEFT_MPI_H

#include "weft.h"

#include <mpi.h>

static inline int wf_mpi_all_gather(void *communicator, const void *mine, void *all, size_t bytes)
{
    return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                         *(MPI_Comm *)communicator);
}

/* Joins the ranks of an intra-communicator, which all make the call, between `MPI_Init` and
 * `MPI_Finalize`. Ranks keep their numbers, and the team may outlive both the communicator and MPI.
 * The timeout does not bound MPI's own all-gather. */
static inline weft_status weft_team_join_mpi(MPI_Comm communicator,
                                             const weft_team_options *options, weft_team **team)
{
    int begun = 0, ended = 0, inter = 1, rank = 0, size = 0;
    MPI_Initialized(&begun);
    MPI_Finalized(&ended);
    if (begun && !ended && communicator != MPI_COMM_NULL)
        MPI_Comm_test_inter(communicator, &inter);
    if (!inter) {
        MPI_Comm_rank(communicator, &rank);
        MPI_Comm_size(communicator, &size);
    }
    /* What MPI would abort on becomes an error, for a team of 0 ranks. */
    return weft_team_join_all_gather(wf_mpi_all_gather, &communicator, rank, size, options, team);
}

#endif
