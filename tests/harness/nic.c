/* The NIC that a case of the mlx5 route runs on. */
#include "harness.h"
#include "softnic.h"

#include <stdio.h>
#include <stdlib.h>

void test_use_nic(const char *how, const char *stand_in)
{
    const char *real = getenv("TEST_NIC");
    char words[256];
    snprintf(words, sizeof words, "%s,%s", how, real ? real : "auto");
    CHECK(setenv("WEFT_NIC", words, 1) == 0);
    if (real && stand_in)
        test_skip("it needs the software NIC");
    if (real)
        return;
    const softnic *nic = softnic_load();
    if (!nic)
        test_skip("this build has no mlx5 route");
    nic->set_up(stand_in);
}
