/* The proxy route between CPU ranks. */
#include "bed.h"

int main(int argc, char **argv)
{
    const test_case cases[] = {PROXY_CASES(LIST_CASE) LOSS_CASES(LIST_CASE) CPU_CASES(LIST_CASE)};
    return test_main(argc, argv, cases, COUNT(cases));
}
