/* What a seed means. */
#include "soak.h"

#include <stdio.h>

const char *const phase_names[] = {"join",   "windows",  "channels", "traffic",
                                   "shrink", "teardown", "the end"};
const char *const fate_names[] = {"SIGKILL", "exit",  "crash",   "pause",    "stop",
                                  "doze",    "split", "one way", "one link", "flicker"};
const char *const route_names[] = {"direct", "proxy", "made-up hosts", "namespaces"};

static uint64_t state;

uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15U;
    return bits ^ bits >> 32;
}

/* Both ends included. */
static int draw(int least, int most)
{
    state = mix(state + 1);
    return least + (int)(state % (uint64_t)(most - least + 1));
}

/* A phase takes microseconds or a tenth of a second, by route and load, so every scale is tried. */
static double draw_delay(const plan *p, job_phase when)
{
    int doublings = draw(0, p->route == DIRECT ? 5 : when == TRAFFIC ? 6 : 8);
    return draw(1, 50 << doublings) * 1e-6;
}

static void draw_moment(const plan *p, fault *f, job_phase when)
{
    f->phase = when;
    f->step = (uint64_t)draw(0, 4);
    f->delay = draw_delay(p, when);
}

static void draw_kill(const plan *p, fault *f, int process, job_phase when)
{
    static const fate fates[] = {KILL,  KILL,  KILL,  KILL,  KILL, EXIT, EXIT, EXIT,
                                 CRASH, CRASH, CRASH, PAUSE, STOP, STOP, DOZE};
    f->fate = fates[draw(0, COUNT(fates) - 1)];
    f->process = process;
    draw_moment(p, f, when);
    f->length = f->fate == PAUSE  ? SILENCE * draw(1, 15) / 100
                : f->fate == DOZE ? SILENCE * draw(70, 140) / 100
                                  : 0;
}

static void draw_cut(const plan *p, fault *f, int process)
{
    static const fate fates[] = {SPLIT, SPLIT, SPLIT, ONE_WAY, ONE_LINK, FLICKER};
    static const job_phase phases[] = {WINDOWS, CHANNELS, TRAFFIC, TRAFFIC, TRAFFIC, SHRINKING};
    uint32_t all = (1U << p->hosts) - 1;
    f->fate = fates[draw(0, COUNT(fates) - 1)];
    f->process = process;
    draw_moment(p, f, phases[draw(0, COUNT(phases) - 1)]);
    f->from = (uint32_t)draw(1, (int)all - 1);
    f->to = all & ~f->from;
    if (f->fate == ONE_LINK) {
        int one = draw(0, p->hosts - 1);
        f->from = 1U << one;
        f->to = 1U << (one + draw(1, p->hosts - 1)) % p->hosts;
    }
    /* Where some still hear each other, nothing promises that they ever settle. */
    f->length = f->fate == FLICKER ? SILENCE * draw(30, 160) / 100
                : f->fate == SPLIT ? 0
                                   : SILENCE * 5;
}

static void draw_faults(plan *p)
{
    fault *first = &p->faults[0], *second = &p->faults[1];
    /* C leaves the order of a call's arguments open, so no call has two draws. */
    int victim = draw(0, 2) ? draw(0, p->processes - 1) : 0;
    if (p->route == NAMESPACES)
        draw_cut(p, first, victim);
    else
        draw_kill(p, first, victim, (job_phase)draw(0, PHASES - 1));
    p->shrinks_once = first->phase == SHRINKING;
    p->fault_count = p->processes > 2 && draw(0, 3) == 0 ? 2 : 1;
    if (p->fault_count == 1)
        return;
    int other = (first->process + draw(1, p->processes - 1)) % p->processes;
    draw_kill(p, second, other, draw(0, 2) && first->phase != JOINING ? SHRINKING : first->phase);
    second->step = first->step;
}

plan draw_plan(uint64_t seed, bool partition)
{
    state = mix(seed) + partition;
    plan p = {.seed = seed, .hosts = 1, .timeout = PATIENT};
    p.route = partition ? NAMESPACES : (routing)draw(DIRECT, HOSTS);
    p.processes = draw(partition ? 3 : 2, partition ? MOST_PROCESSES : 5);
    p.threads = draw(0, 2) ? 1 : draw(2, p.processes > 3 ? 2 : 3);
    p.size = p.processes * p.threads;
    if (p.route >= HOSTS)
        p.hosts = draw(0, 1) ? p.processes : draw(2, p.processes);
    p.registers = draw(0, 2) == 0;
    p.steps = (uint64_t)draw(6, 10);
    draw_faults(&p);
    for (int i = 0; i < p.fault_count; i++) {
        /* Nobody can know of a rank that has not come yet. */
        if (p.faults[i].phase == JOINING)
            p.timeout = JOIN_TIMEOUT;
        if (!is_death(p.faults[i].fate))
            p.silence = SILENCE;
    }
    return p;
}

int host_of(int process)
{
    return process * the_plan.hosts / the_plan.processes;
}

rank_set ranks_of(int process)
{
    return ((1U << the_plan.threads) - 1) << process * the_plan.threads;
}

void print_plan(void)
{
    const plan *p = &the_plan;
    printf("  %s: %d processes of %d threads on %d hosts%s\n", route_names[p->route], p->processes,
           p->threads, p->hosts, p->registers ? ", with registered memory" : "");
    for (const fault *f = p->faults; f < p->faults + p->fault_count; f++) {
        printf("  %s, when process %d is %.0f us into %s", fate_names[f->fate], f->process,
               f->delay * 1e6, phase_names[f->phase]);
        if (is_cut(f->fate))
            printf(", from hosts %#x to %#x", f->from, f->to);
        if (f->length > 0)
            printf(", for up to %.2f s", f->length);
        printf("\n");
    }
}
