/* fake-finder [SEED]: stands for a program under the checker, which reports at that seed. */
#include "base/finding.h"
#include "base/settings.h"

#include <string.h>

static void finish(void)
{
}

int main(int argc, char **argv)
{
    const char *seed = wf_variable("WEFT_CHECK");
    if (seed)
        wf_findings_watch(finish);
    if (seed && argc > 1 && strcmp(seed, argv[1]) == 0)
        wf_report_finding(WF_DEADLOCK, "made up", "none");
    return 0;
}
