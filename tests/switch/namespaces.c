/* Two hosts that are really apart: network namespaces, joined by a virtual cable. */
#include "bed.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool ip(const char *words)
{
    char *arguments[] = {"sh", "-c", (char *)text("PATH=$PATH:/sbin:/usr/sbin; ip %s", words),
                         NULL};
    pid_t child;
    int status;
    return posix_spawnp(&child, "sh", NULL, NULL, arguments, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

static void lay_cable(const test_rank *me)
{
    _Atomic pid_t *other = scratch();
    char command[80];
    CHECK(unshare(CLONE_NEWNET) == 0);
    if (me->rank == 1)
        *other = getpid();
    line_up(me);
    snprintf(command, sizeof command, "link add name weft0 type veth peer name weft1 netns %d",
             *other);
    CHECK(me->rank == 1 || ip(command));
    line_up(me);
    snprintf(command, sizeof command, "address add 10.0.0.%d/24 dev weft%d", me->rank + 1,
             me->rank);
    CHECK(ip(command));
    snprintf(command, sizeof command, "link set weft%d up", me->rank);
    CHECK(ip(command) && ip("link set lo up"));
    line_up(me);
}

static void meet_over_it(const seat *given)
{
    seat s = *given;
    weft_id *shared = (weft_id *)scratch() + 1;
    weft_team_options options = {.timeout = PATIENT};
    lay_cable(s.me);
    /* The cable takes a moment to come up. */
    for (double start = test_now(); s.rank == 0 && weft_id_make_at(NULL, shared); test_sleep(0.01))
        CHECK(test_now() - start < PATIENT);
    line_up(s.me);
    CHECK_OK(weft_team_join_id(shared, s.rank, s.size, &options, &s.team));
    weft_window *window = window_with(&s, 64, WEFT_NEED_REQUIRED, 0);
    CHECK_EQ(paths_of(&s, window).sharing, WEFT_SHARING_FABRIC);
    prove_alone(&s, window);
    weft_team_leave(s.team);

    if (s.rank == 1) {
        CHECK(ip("address flush dev weft1"));
        CHECK_FAILS(weft_team_join_id(shared, 1, 2, &options, &s.team), WEFT_SYSTEM_ERROR,
                    "reaching 10.0.0.1:");
    }
}

/* Root in a namespace of its own may make more. */
static bool become_root(void)
{
    char map[32];
    int length = snprintf(map, sizeof map, "0 %d 1", (int)geteuid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
        return false;
    int fd = open("/proc/self/uid_map", O_WRONLY | O_CLOEXEC);
    bool mapped = fd >= 0 && write(fd, map, (size_t)length) == length;
    return close(fd) == 0 && mapped;
}

static void a_team_finds_its_own_address(void)
{
    if (unshare(CLONE_NEWNET) != 0 && !become_root())
        test_skip("this process may not make network namespaces");
    if (!ip("link add name first type veth peer name second") || !ip("link set lo up"))
        test_skip("there is no `ip`, or the kernel has no veth");
    run_on_fake((layout){.hosts = 2, .processes = 2, .joins_itself = true}, meet_over_it);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(a_team_finds_its_own_address)};
    return test_main(argc, argv, cases, COUNT(cases));
}
