/* A driver from before multicast and NVLink domains. */
#include "bed.h"

#include <stdlib.h>

static void one_host(const seat *s)
{
    weft_window *window = window_with(s, 64, WEFT_NEED_PREFERRED, 0);
    CHECK_HAS(paths_of(s, window).no_switch, "the driver has no multicast");
    prove_alone(s, window);
}

static void two_hosts(const seat *s)
{
    weft_window *window;
    CHECK_FAILS(weft_window_alloc(s->team, 64, NULL, &window), WEFT_UNSUPPORTED,
                "the driver knows no NVLink domains");
}

static void it_works_and_says_what_it_lacks(void)
{
    run_on_fake((layout){.processes = 2}, one_host);
    setenv("WEFT_ROUTE", "direct", 1);
    run_on_fake((layout){.hosts = 2, .processes = 2}, two_hosts);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(it_works_and_says_what_it_lacks)};
    return test_main(argc, argv, cases, COUNT(cases));
}
