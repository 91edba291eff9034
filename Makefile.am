# One non-recursive build. Each folder lists its own files, and only those, in its Makemodule.am.

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src -I$(top_srcdir)/tests \
	-DBINDIR='"$(bindir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' \
	-DPKGDATADIR='"$(pkgdatadir)"' -DFUSE_USE_VERSION=314 \
	$(FUSE_CFLAGS) $(SQLITE_CFLAGS) $(YAML_CFLAGS) $(JANSSON_CFLAGS) $(CRYPTO_CFLAGS) \
	$(EVENT_CFLAGS) $(HTTPD_CFLAGS) $(CURL_CFLAGS) $(SECCOMP_CFLAGS) $(GIT2_CFLAGS) \
	$(UTF8PROC_CFLAGS) $(NCURSES_CFLAGS)
AM_CFLAGS = -std=gnu17 -pthread -fPIE -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -Wno-missing-field-initializers $(QUIET_WARNINGS) \
	$(WERROR) $(HARDENING) $(SANITIZE)
AM_LDFLAGS = -pie -Wl,-z,relro,-z,now -Wl,--as-needed
ARFLAGS = cr

bin_PROGRAMS =
sbin_PROGRAMS =
pkglibexec_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
EXTRA_DIST = .containerignore autogen.sh LICENSE debian deploy docs/development.md scripts
EXTRA_DIST += clients/python/LICENSE clients/python/README.md clients/python/pyproject.toml \
	clients/python/sbxfs clients/typescript/LICENSE clients/typescript/README.md \
	clients/typescript/eslint.config.js clients/typescript/package.json clients/typescript/src \
	clients/typescript/tsconfig.json
dist_doc_DATA = README.md SECURITY.md docs/architecture.md docs/openapi.yaml
CLEANFILES = $(man_MANS)

examplesdir = $(docdir)/examples
dist_examples_DATA = examples/lend-tool.py examples/run-command.sh examples/run-once.py
policiesdir = $(pkgdatadir)/policy
dist_policies_DATA = policy/ci.yaml policy/coding-agent.yaml policy/policy.schema.json \
	policy/reviewer.yaml
include policy/presets/Makemodule.am

# Each archive may use only the ones to its right. A program takes from them just the objects
# that it needs, and --as-needed then loads only the shared libraries that those call.
archives = libvia.a libmcp.a librunner.a libhub.a libsidecar.a libdraft.a libsandbox.a libproxy.a \
	libhttp.a libipc.a libstore.a libpolicy.a libgit.a libbase.a
noinst_LIBRARIES = $(archives)
LDADD = $(archives) $(FUSE_LIBS) $(SQLITE_LIBS) $(YAML_LIBS) $(JANSSON_LIBS) $(GIT2_LIBS) \
	$(CURL_LIBS) $(HTTPD_LIBS) $(EVENT_LIBS) $(CRYPTO_LIBS) $(SECCOMP_LIBS) $(UTF8PROC_LIBS)
unit_libs = tests/unit/libmain.a $(LDADD) $(CHECK_LIBS)

include src/base/Makemodule.am
include src/git/Makemodule.am
include src/policy/Makemodule.am
include src/store/Makemodule.am
include src/ipc/Makemodule.am
include src/http/Makemodule.am
include src/proxy/Makemodule.am
include src/sandbox/Makemodule.am
include src/draft/Makemodule.am
include src/daemon/Makemodule.am
include src/keeper/Makemodule.am
include src/sidecar/Makemodule.am
include src/hub/Makemodule.am
include src/runner/Makemodule.am
include src/mcp/Makemodule.am
include src/via/Makemodule.am
include src/cli/Makemodule.am
include mount-helpers/Makemodule.am
include systemd/Makemodule.am
include man/Makemodule.am
include bench/Makemodule.am
include tests/Makemodule.am
