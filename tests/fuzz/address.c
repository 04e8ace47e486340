/* The text of an address, and an address as it comes from another host. Nothing is looked up. */
#include "base/address.h"
#include "fuzz.h"

static void check_text(const char *text)
{
    wf_site site, again;
    if (wf_site_parse(text, &site) != WEFT_OK)
        return;
    REQUIRE(site.host[0] && memchr(site.host, 0, sizeof site.host) && strstr(text, site.host));
    wf_site_is_loopback(&site);
    if (!site.port)
        return;
    char plain[sizeof site.host + 16];
    snprintf(plain, sizeof plain, text[0] == '[' ? "[%s]:%u" : "%s:%u", site.host, site.port);
    REQUIRE(wf_site_parse(plain, &again) == WEFT_OK);
    REQUIRE(again.port == site.port && strcmp(again.host, site.host) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    char *text = strndup((const char *)bytes, count);
    check_text(text);
    free(text);

    wf_address address = {0};
    wf_site site;
    memcpy(&address, bytes, count < sizeof address ? count : sizeof address);
    wf_address_text shown = wf_address_format(&address);
    if (wf_address_is_sound(&address))
        REQUIRE(wf_site_parse(shown.text, &site) == WEFT_OK && site.port == address.port);
    return 0;
}
