/* For the programs that are built with any OpenSHMEM. */
#ifndef PEERS_VENDOR_H
#define PEERS_VENDOR_H

#include <shmem.h>
#include <stdio.h>

/* It flushes, since Open MPI 4.1 may crash in shmem_finalize. */
static inline void name_the_library(void)
{
    if (shmem_my_pe() != 0)
        return;
#ifdef OSHMEM_MAJOR_VERSION
    printf("with Open MPI %d.%d's OpenSHMEM\n", OSHMEM_MAJOR_VERSION, OSHMEM_MINOR_VERSION);
#else
    printf("with %s\n", SHMEM_VENDOR_STRING);
#endif
    fflush(stdout);
}

#endif
