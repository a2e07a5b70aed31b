// Linked into the static binary in place of the dynamic loader: see the --wrap flags in ./link.
// The libraries that rbloupe loads on first use are inside, and nothing of the host's is loaded.
#include <string.h>
#include <unistd.h>

#include "agent/base/libcurl.h"
#include "agent/base/libcurses.h"
#include "agent/native/libdw.h"

struct function {
	const char *name;
	void *address;
};

// NOLINTBEGIN(*-reserved-identifier): the linker's names

// Distributions disagree on where the trusted certificates are.
CURL *__real_curl_easy_init(void);
CURL *__wrap_curl_easy_init(void)
{
	static const char *const bundles[] = { "/etc/ssl/certs/ca-certificates.crt",
					       "/etc/pki/tls/certs/ca-bundle.crt",
					       "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem" };
	CURL *request = __real_curl_easy_init();

	for (size_t i = 0; request && i < G_N_ELEMENTS(bundles); i++) {
		if (access(bundles[i], R_OK) == 0) {
			curl_easy_setopt(request, CURLOPT_CAINFO, bundles[i]);
			break;
		}
	}
	return request;
}

#define FUNCTION(name) { #name, name },
#define CURL_FUNCTION(name) FUNCTION(curl_##name)

static struct function curl[] = { CURL_FUNCTIONS(CURL_FUNCTION){ 0 } };
static struct function curses[] = { CURSES_FUNCTIONS(FUNCTION){ 0 } };
static struct function dwarf[] = { LIBDW_FUNCTIONS(FUNCTION){ 0 } };

void *__wrap_dlopen(const char *name, int flags G_GNUC_UNUSED)
{
	if (g_strcmp0(name, "libcurl.so.4") == 0)
		return curl;
	if (g_strcmp0(name, "libncursesw.so.6") == 0)
		return curses;
	return g_strcmp0(name, "libdw.so.1") == 0 ? dwarf : NULL;
}

void *__wrap_dlsym(const struct function *library, const char *name)
{
	for (; library && library->name; library++) {
		if (strcmp(library->name, name) == 0)
			return library->address;
	}
	return NULL;
}

// glibc would load the host's NSS and iconv modules, which were made for another glibc. It has
// /etc/passwd, /etc/hosts and DNS built in.
void *__wrap___libc_dlopen_mode(const char *name G_GNUC_UNUSED, int flags G_GNUC_UNUSED)
{
	return NULL;
}

// NOLINTEND(*-reserved-identifier)
