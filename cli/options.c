#include "options.h"

#include "base/system.h"
#include "common/values.h"
#include "gpus.h"

#include <string.h>

static const char *const examples[] = {"weft run -n 4 ./solver --steps 100",
                                       "a GPU each, if the host has four",
                                       "weft run -n 4 --mps ./solver",
                                       "four ranks that run at once on one GPU",
                                       "weft run -n 8 --hosts 2 --address node0:7000 ./solver",
                                       "on each of two hosts",
                                       NULL};

static void read_address(const rule *option, const char *text)
{
    wf_site *address = option->to;
    if (wf_site_parse(text, address) != WEFT_OK)
        refuse("%s", weft_last_error());
    if (!address->port)
        refuse("--address `%.80s` needs a port", text);
}

static void read_gpus(const rule *option, const char *text)
{
    bool none = strcmp(text, "none") == 0;
    if (!none && gpus_check_list(text) != WEFT_OK)
        refuse("%s", weft_last_error());
    read_text(option, none ? "" : text);
}

static void check_together(const run_options *options)
{
    if (!options->size)
        refuse("give the number of ranks with -n, before the program");
    if (!*options->program)
        refuse("give a program to run");
    if (options->mps && options->gpus && !*options->gpus)
        refuse("--mps makes no sense with --gpus none");
    if (!options->hosts && (options->address.port || options->host != WF_ANY_NUMBER))
        refuse("give the number of hosts with --hosts");
    if (options->hosts > 1 && !options->address.port)
        refuse("give the place where the hosts meet with --address");
    if (options->host >= options->hosts)
        refuse("--host %d is outside a job of %d hosts, which count from 0", options->host,
               options->hosts);
}

run_options run_options_read(char **arguments)
{
    static const char *const none[] = {"none", NULL};
    run_options o = {.host = WF_ANY_NUMBER};
    double grace = 3;
    rule options[] = {
        {"-n", "N", "the number of ranks on this host", read_count, &o.size, .least = 1,
         .most = WEFT_MAX_RANKS, .meaning = "a number of ranks"},
        {"--gpus", "GPUS",
         "those to deal out, as indices or UUIDs with commas between (default: all that are "
         "visible); for CPU ranks",
         read_gpus, &o.gpus, .choices = none},
        {"--mps", .help = "start a private MPS daemon, so that ranks on one GPU run at once",
         .to = &o.mps},
        {"--tag", .help = "begin each line of output with its rank", .to = &o.tag},
        {"--keep-going",
         .help = "let the others go on when a rank fails; it does not count if they shrink their "
                 "team without it",
         .to = &o.keep_going},
        {"--grace", "SECONDS",
         "when a job must end, the time from abort to signal, and from signal to SIGKILL (default: "
         "3)",
         read_seconds_or_zero, .to = &grace},
        {"--hosts", "H",
         "the job spans H hosts; start it once on each, with the same secret in WEFT_SECRET or "
         "~/.weft-secret",
         read_count, &o.hosts, .least = 1, .most = WEFT_MAX_RANKS, .meaning = "a number of hosts"},
        {"--address", "HOST:PORT", "with --hosts, where host 0 listens; IPv6 goes in brackets",
         read_address, .to = &o.address},
        {"--host", "I", "this host's number (default: 0 at the address, else by arrival)",
         read_count, &o.host, .most = WEFT_MAX_RANKS - 1, .meaning = "a host's number"},
        {0}};
    o.program = syntax_read(
        &(syntax){"weft run", "-n N [OPTIONS] [--] PROG [ARGS...]",
                  "Starts N ranks of PROG on this host, and exits with the status of the first "
                  "that fails.",
                  examples, .options = options, .takes = THEN_PROGRAM},
        arguments);
    o.grace = (uint64_t)(grace * 1e9);
    check_together(&o);
    return o;
}
