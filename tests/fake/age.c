/* The one file that the old driver has a build of its own of. */
#include "inside.h"

#ifdef FAKE_OLD
const bool fk_is_old = true;
#else
const bool fk_is_old = false;
#endif
