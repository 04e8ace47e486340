/* The report for programs. */
#include "host.h"
#include "report.h"

#include <stdio.h>
#include <stdlib.h>

/* Whether the open object or array has a member. */
static bool needs_comma;

/* The length of the well-formed UTF-8 sequence of several bytes at `text`, or 0. */
static int sequence_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = *text >= 0xf8 ? 0 : *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : *text >= 0xc0 ? 2 : 0;
    uint32_t code = *text & 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

static void print_string(const char *string)
{
    putchar('"');
    for (const unsigned char *text = (const unsigned char *)string; *text;) {
        int length = *text < 0x80 ? 1 : sequence_length(text);
        if (!length)
            fputs("\\ufffd", stdout);
        else if (*text == '"' || *text == '\\')
            printf("\\%c", *text);
        else if (*text < ' ' || *text == 0x7f)
            printf("\\u%04x", *text);
        else
            fwrite(text, 1, (size_t)length, stdout);
        text += length ? length : 1;
    }
    putchar('"');
}

/* Begins a member. Those of an array have no key, and a line each. */
static void member(const char *key)
{
    fputs(needs_comma ? key ? ", " : "," : "", stdout);
    if (key)
        printf("\"%s\": ", key);
    else
        fputs("\n  ", stdout);
    needs_comma = true;
}

static void open_with(const char *key, char bracket)
{
    member(key);
    putchar(bracket);
    needs_comma = false;
}

static void close_with(char bracket)
{
    putchar(bracket);
    needs_comma = true;
}

static void string(const char *key, const char *value)
{
    member(key);
    print_string(value);
}

static void number(const char *key, long long value)
{
    member(key);
    printf("%lld", value);
}

static void word(const char *key, const char *value)
{
    member(key);
    fputs(value, stdout);
}

static void begin(bool for_a_bug)
{
    (void)for_a_bug;
    host_system system = host_describe();
    printf("{\"version\": \"%d.%d.%d\"", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR,
           WEFT_VERSION_PATCH);
    needs_comma = true;
    string("kernel", system.kernel);
    string("libc", system.libc);
    string("cpu", system.cpu);
    number("cores", system.cores);
    open_with("variables", '{');
    for (const char *const *name = host_variables; *name; name++) {
        const char *value = getenv(*name);
        if (value)
            string(*name, value);
    }
    close_with('}');
    open_with("checks", '[');
}

static void entry(const finding *found)
{
    static const char *const words[] = {"true", "false", "null"};
    open_with(NULL, '{');
    string("name", found->key);
    word("works", words[found->verdict]);
    string(found->verdict == VERDICT_YES ? "detail" : "reason", found->text);
    if (found->instead) {
        string("instead", found->instead);
        string("fix", found->fix);
    }
    close_with('}');
}

static void begin_tests(void)
{
    close_with(']');
    open_with("tests", '[');
}

static void end(void)
{
    close_with(']');
    open_with("gpus", '[');
    for (int ordinal = 0; ordinal < host->gpus; ordinal++) {
        const host_gpu *gpu = &host->gpu[ordinal];
        open_with(NULL, '{');
        string("name", gpu->name);
        if (host->amd)
            string("architecture", gpu->architecture);
        else
            number("sm", gpu->major * 10 + gpu->minor);
        number("bytes", (long long)gpu->bytes);
        word("usable", gpu->usable ? "true" : "false");
        close_with('}');
    }
    puts("]}");
}

const report_format report_json = {begin, entry, begin_tests, entry, end};
