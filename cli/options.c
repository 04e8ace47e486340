#include "options.h"

#include "base/system.h"
#include "commands.h"
#include "gpus.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_GRACE (3 * WF_SECOND)
#define MOST_GRACE_SECONDS 86400

static const char usage[] =
    "Usage: weft run -n N [OPTIONS] [--] PROG [ARGS...]\n"
    "\n"
    "Starts N ranks of PROG on this host, and exits with the status of the first that fails.\n"
    "\n"
    "  -n N             the number of ranks on this host\n"
    "  --hosts H        the job spans H hosts: start it once on each, with the same secret in\n"
    "                   WEFT_SECRET or ~/.weft-secret\n"
    "  --address ADDR   with --hosts, where they meet: host 0's HOST:PORT or [IPV6]:PORT\n"
    "  --host I         this host's number (default: 0 at the address, else by arrival)\n"
    "  --keep-going     let the other ranks go on when one fails; it does not count if they\n"
    "                   shrink their team without it\n"
    "  --tag            begin each line of output with its rank\n"
    "  --gpus LIST      the GPUs to deal out: indices or UUIDs with commas between, or `none`\n"
    "                   (default: HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES, or all)\n"
    "  --mps            start a private MPS daemon, so that ranks on one GPU run at once\n"
    "  --grace SECONDS  when a job must end, the time from abort to signal, and from signal\n"
    "                   to SIGKILL (default: 3)\n"
    "  -h, --help       print this text\n";

enum {
    OPTION_TAG = 256,
    OPTION_KEEP_GOING,
    OPTION_GPUS,
    OPTION_MPS,
    OPTION_GRACE,
    OPTION_HOSTS,
    OPTION_HOST,
    OPTION_ADDRESS
};

static const struct option long_options[] = {
    {"tag", no_argument, NULL, OPTION_TAG},
    {"keep-going", no_argument, NULL, OPTION_KEEP_GOING},
    {"gpus", required_argument, NULL, OPTION_GPUS},
    {"mps", no_argument, NULL, OPTION_MPS},
    {"grace", required_argument, NULL, OPTION_GRACE},
    {"hosts", required_argument, NULL, OPTION_HOSTS},
    {"host", required_argument, NULL, OPTION_HOST},
    {"address", required_argument, NULL, OPTION_ADDRESS},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

static weft_status parse_number(const char *option, const char *meaning, int least, int *number)
{
    char *end;
    long value = strtol(optarg, &end, 10);
    int most = WEFT_MAX_RANKS - 1 + least;
    if (end == optarg || *end || value < least || value > most)
        return wf_fail(WEFT_INVALID, "%s '%.40s' is not %s from %d to %d", option, optarg, meaning,
                       least, most);
    *number = (int)value;
    return WEFT_OK;
}

static weft_status parse_address(const char *text, wf_site *address)
{
    WF_TRY(wf_site_parse(text, address));
    return address->port ? WEFT_OK : wf_fail(WEFT_INVALID, "--address '%.80s' needs a port", text);
}

static weft_status parse_grace(const char *text, uint64_t *grace)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= MOST_GRACE_SECONDS))
        return wf_fail(WEFT_INVALID, "--grace '%.40s' is not a number of seconds from 0 to %d",
                       text, MOST_GRACE_SECONDS);
    *grace = (uint64_t)(seconds * 1e9);
    return WEFT_OK;
}

static weft_status parse_gpus(const char *text, const char **gpus)
{
    bool none = strcmp(text, "none") == 0;
    *gpus = none ? "" : text;
    return none ? WEFT_OK : gpus_check_list(text);
}

/* `word` is the argument that held the option. */
static weft_status apply(int option, const char *word, run_options *options)
{
    switch (option) {
    case 'n':
        return parse_number("-n", "a number of ranks", 1, &options->size);
    case OPTION_HOSTS:
        return parse_number("--hosts", "a number of hosts", 1, &options->hosts);
    case OPTION_HOST:
        return parse_number("--host", "a host's number", 0, &options->host);
    case OPTION_ADDRESS:
        return parse_address(optarg, &options->address);
    case OPTION_GPUS:
        return parse_gpus(optarg, &options->gpus);
    case OPTION_GRACE:
        return parse_grace(optarg, &options->grace);
    case OPTION_TAG:
        options->tag = true;
        return WEFT_OK;
    case OPTION_KEEP_GOING:
        options->keep_going = true;
        return WEFT_OK;
    case OPTION_MPS:
        options->mps = true;
        return WEFT_OK;
    case ':':
        return wf_fail(WEFT_INVALID, "%.40s needs a value", word);
    default:
        return wf_fail(WEFT_INVALID, "unknown option '%.40s'", word);
    }
}

static weft_status check_hosts(const run_options *options)
{
    if (!options->hosts && (options->address.port || options->host != WF_ANY_NUMBER))
        return wf_fail(WEFT_INVALID, "give the number of hosts with --hosts");
    if (options->hosts > 1 && !options->address.port)
        return wf_fail(WEFT_INVALID, "give the place where the hosts meet with --address");
    if (options->host >= options->hosts)
        return wf_fail(WEFT_INVALID, "--host %d is outside a job of %d hosts, which count from 0",
                       options->host, options->hosts);
    return WEFT_OK;
}

static weft_status parse(int argc, char **argv, run_options *options, bool *help)
{
    for (;;) {
        const char *word = argv[optind];
        /* "+" leaves everything from the program's name on to the program. */
        int option = getopt_long(argc, argv, "+:n:h", long_options, NULL);
        if (option == -1)
            break;
        *help = option == 'h';
        if (*help)
            return WEFT_OK;
        WF_TRY(apply(option, word, options));
    }
    if (!options->size)
        return wf_fail(WEFT_INVALID, "give the number of ranks with -n, before the program");
    if (optind == argc)
        return wf_fail(WEFT_INVALID, "give a program to run");
    if (options->mps && options->gpus && !*options->gpus)
        return wf_fail(WEFT_INVALID, "--mps makes no sense with --gpus none");
    options->program = argv + optind;
    return check_hosts(options);
}

bool options_parse(int argc, char **argv, run_options *options, int *status)
{
    bool help = false;
    *options = (run_options){.host = WF_ANY_NUMBER, .grace = DEFAULT_GRACE};
    *status = 0;
    if (parse(argc, argv, options, &help) != WEFT_OK) {
        fprintf(stderr, "weft run: %s; see `weft run --help`\n", weft_last_error());
        *status = STATUS_USAGE;
        return false;
    }
    if (help)
        fputs(usage, stdout);
    return !help;
}
