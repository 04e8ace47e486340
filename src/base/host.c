#include "base/host.h"

#include "base/text.h"

#include <string.h>
#include <sys/stat.h>

wf_host wf_this_host(void)
{
    wf_host host = {0};
    struct stat network;
    if (stat("/proc/self/ns/net", &network) == 0)
        host.network = network.st_ino;
    wf_read_text(host.boot, sizeof host.boot, "/proc/sys/kernel/random/boot_id");
    return host;
}

bool wf_same_host(const wf_host *a, const wf_host *b)
{
    return (!a->network || !b->network || a->network == b->network) &&
           (!a->boot[0] || !b->boot[0] || memcmp(a->boot, b->boot, sizeof a->boot) == 0);
}
