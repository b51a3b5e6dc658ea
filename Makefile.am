ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -DPKGLIBDIR='"$(pkglibdir)"' -DBINDIR='"$(bindir)"' \
	-I$(top_srcdir) $(UNWIND_CFLAGS) $(REPORT_CFLAGS) $(PROFILER_CFLAGS) \
	$(NCURSES_CFLAGS:-D%=) $(LIBBPF_CFLAGS) $(LIBCURL_CFLAGS) $(LIBDEFLATE_CFLAGS)
AM_CFLAGS = $(ALIGN_BRANCHES) -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-missing-field-initializers $(WERROR)

bin_PROGRAMS = unspool
lib_LTLIBRARIES = libunspool.la
include_HEADERS = unwind/unspool.h
noinst_LTLIBRARIES =
noinst_LIBRARIES =
check_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CONTRIBUTING.md LICENSE README.md docs examples scripts

include unwind/sources.am
include report/sources.am
include profiler/sources.am
include bench/sources.am
include tests/sources.am
include packaging/sources.am

.PHONY: generated
generated: $(BUILT_SOURCES)
