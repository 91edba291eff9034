# One non-recursive build. Each module appends to these variables in its own fragment.

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src -I$(top_srcdir)/tests \
	-DBINDIR='"$(bindir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' -DFUSE_USE_VERSION=314 \
	$(FUSE_CFLAGS) $(SQLITE_CFLAGS) $(YAML_CFLAGS) $(JANSSON_CFLAGS) $(CRYPTO_CFLAGS) \
	$(EVENT_CFLAGS) $(HTTPD_CFLAGS) $(CURL_CFLAGS) $(SECCOMP_CFLAGS) $(GIT2_CFLAGS)
AM_CFLAGS = -std=gnu17 -pthread -fPIE -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -Wno-missing-field-initializers $(QUIET_WARNINGS) \
	$(WERROR) $(HARDENING) $(SANITIZE)
AM_LDFLAGS = -pie -Wl,-z,relro,-z,now -Wl,--as-needed
ARFLAGS = cr

bin_PROGRAMS = sbxfs
sbin_PROGRAMS =
pkglibexec_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
man_MANS =
EXTRA_DIST = autogen.sh LICENSE debian scripts
dist_doc_DATA = README.md SECURITY.md docs/architecture.md
CLEANFILES = $(man_MANS)

# Each archive may use only the ones to its right. A program takes from them just the objects
# that it needs, and --as-needed then loads only the shared libraries that those call.
noinst_LIBRARIES = libremote.a libsidecar.a libsandbox.a libstore.a libfs.a libdraft.a \
	libpolicy.a libbase.a
LDADD = $(noinst_LIBRARIES) $(FUSE_LIBS) $(SQLITE_LIBS) $(YAML_LIBS) $(JANSSON_LIBS) $(GIT2_LIBS) \
	$(CURL_LIBS) $(HTTPD_LIBS) $(EVENT_LIBS) $(CRYPTO_LIBS) $(SECCOMP_LIBS)
unit_libs = tests/unit/libmain.a $(LDADD) $(CHECK_LIBS)

sbxfs_SOURCES =
libremote_a_SOURCES =
libsidecar_a_SOURCES =
libsandbox_a_SOURCES =
libstore_a_SOURCES =
libfs_a_SOURCES =
libdraft_a_SOURCES =
libpolicy_a_SOURCES =
libbase_a_SOURCES =

include src/base/Makemodule.am
include src/policy/Makemodule.am
include src/draft/Makemodule.am
include src/fs/Makemodule.am
include src/store/Makemodule.am
include src/sandbox/Makemodule.am
include src/sidecar/Makemodule.am
include src/sidecar/exec/Makemodule.am
include src/sidecar/box/Makemodule.am
include src/sidecar/approval/Makemodule.am
include src/remote/Makemodule.am
include src/cli/Makemodule.am
include mount-helpers/Makemodule.am
include man/Makemodule.am
include bench/Makemodule.am
include tests/Makemodule.am
