/* The tests of `weft doctor --test`: an exchange on each path. */
#ifndef WF_DOCTOR_PATHS_H
#define WF_DOCTOR_PATHS_H

#include "checks.h"

extern const int path_count;

const char *path_name(int index);
/* After all the checks. A path is untried if a check that it needs has not passed. */
finding path_test(int index);

#endif
