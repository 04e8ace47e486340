/* The hosts that partitions.sh has made, each named by a process in the file hostN; and their
 * firewalls. A host drops what comes in, so that the sender learns nothing. */
#include "soak.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int first_host;

const char *address_of(int host)
{
    return text("10.1.0.%d", first_host + host + 1);
}

bool enter_host(int host)
{
    char number[16] = "";
    FILE *file = fopen(text("host%d", first_host + host), "re");
    if (!file)
        return false;
    if (fgets(number, sizeof number, file))
        number[strcspn(number, "\n")] = 0;
    fclose(file);
    int space = open(text("/proc/%s/ns/net", number), O_RDONLY | O_CLOEXEC);
    return space >= 0 && setns(space, CLONE_NEWNET) == 0 && close(space) == 0;
}

static void run_nft(int host, const char *commands)
{
    int status = 1;
    pid_t child = fork();
    if (child == 0) {
        if (enter_host(host))
            execlp("nft", "nft", commands, (char *)NULL);
        _exit(1);
    }
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        complain("nft failed on host %d: %s", host, commands);
}

static uint32_t unheard_by(const fault *cut, int host)
{
    return has(cut->to, host)                             ? cut->from
           : has(cut->from, host) && cut->fate != ONE_WAY ? cut->to
                                                          : 0;
}

void cut_links(const fault *cut)
{
    for (int host = 0; host < the_plan.hosts; host++) {
        char rules[512] = "";
        size_t length = 0;
        for (int peer = 0; peer < the_plan.hosts; peer++)
            if (has(unheard_by(cut, host), peer))
                length +=
                    (size_t)snprintf(rules + length, sizeof rules - length,
                                     "add rule ip soak in ip saddr %s drop;", address_of(peer));
        if (length)
            run_nft(host, rules);
    }
}

void heal_links(const fault *cut)
{
    for (int host = 0; host < the_plan.hosts; host++)
        if (unheard_by(cut, host))
            run_nft(host, "flush chain ip soak in");
}
