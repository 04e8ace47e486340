/* The deprecated name of <pshmem.h>. */
#include "../pshmem.h"
