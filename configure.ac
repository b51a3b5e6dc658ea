AC_INIT([unspool], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
# The default has a flag that ar warns of.
: "${AR_FLAGS=cr}" "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
LT_INIT([disable-static])

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

# Intel's Skylake family decodes a loop anew at each turn if a jump in it crosses 32 bytes.
for flag in -Wa,-mbranches-within-32B-boundaries -mbranches-within-32B-boundaries; do
	saved_CFLAGS=$CFLAGS
	CFLAGS="$CFLAGS -Werror $flag"
	AC_COMPILE_IFELSE([AC_LANG_PROGRAM], [ALIGN_BRANCHES=$flag])
	CFLAGS=$saved_CFLAGS
done
AC_SUBST([ALIGN_BRANCHES])

PKG_CHECK_MODULES([UNWIND], [libelf capstone >= 4])
PKG_CHECK_MODULES([REPORT], [glib-2.0 >= 2.70 jansson libprotobuf-c libzstd zlib])
REPORT_LIBS="$REPORT_LIBS -lm"
PKG_CHECK_MODULES([PROFILER], [libdw liblzma])

AC_CHECK_FUNC([_dl_find_object], [], [AC_MSG_ERROR([unspool takes glibc 2.35 or later])])
AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing (Debian: protobuf-c-compiler)])])

# UNSPOOL_OPTIONAL(PREFIX, NAME, MODULE, WHAT IT IS FOR)
AC_DEFUN([UNSPOOL_OPTIONAL], [
  AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [leave out $4])], [], [with_$2=check])
  AS_IF([test "$with_$2" != no], [
    PKG_CHECK_MODULES([$1], [$3], [with_$2=yes], [
      AS_IF([test "$with_$2" = yes], [AC_MSG_ERROR([$3 is missing])])
      AC_MSG_WARN([$3 is missing: leaving out $4])
      with_$2=no])])
  AS_IF([test "$with_$2" = yes], [AC_DEFINE([HAVE_$1], [1], [Build $4.])])
  AM_CONDITIONAL([HAVE_$1], [test "$with_$2" = yes])])

UNSPOOL_OPTIONAL([NCURSES], [ncurses], [ncursesw], [unspool top])
UNSPOOL_OPTIONAL([LIBUNWIND], [libunwind], [libunwind-generic], [the stand-in for libunwind, and libunwind as a benchmark peer])
AM_CONDITIONAL([HAVE_STAND_IN], [test "$with_libunwind" = yes && test "$host_cpu" = x86_64])
UNSPOOL_OPTIONAL([LIBCURL], [libcurl], [libcurl], [--push])
UNSPOOL_OPTIONAL([LIBDEFLATE], [libdeflate], [libdeflate], [faster reading of debug packages])

# Only clang compiles the BPF programs.
AC_CHECK_PROGS([CLANG], [clang])
AC_PATH_PROG([BPFTOOL], [bpftool], [], [$PATH:/usr/sbin:/sbin])
AS_IF([test -z "$CLANG" || test -z "$BPFTOOL"], [
  AS_IF([test "$with_libbpf" = yes], [AC_MSG_ERROR([--capture bpf takes clang and bpftool])])
  AC_MSG_WARN([leaving out --capture bpf, which takes clang and bpftool])
  with_libbpf=no])
UNSPOOL_OPTIONAL([LIBBPF], [libbpf], [libbpf >= 1.0], [--capture bpf])
BPF_MACHINE="-idirafter $lt_sysroot/usr/include/`$CC -print-multiarch 2>/dev/null`"
AS_IF([test "$host_cpu" = aarch64], [BPF_MACHINE="$BPF_MACHINE -D__aarch64__"])
AC_SUBST([BPF_MACHINE])

# These two ship no pkg-config file.
AC_CHECK_LIB([pfm], [pfm_initialize], [PROFILER_LIBS="$PROFILER_LIBS -lpfm"],
  [AC_MSG_ERROR([libpfm4 is missing (Debian: libpfm4-dev)])])
AC_CHECK_LIB([iberty], [rust_demangle_callback], [PROFILER_LIBS="$PROFILER_LIBS -liberty"],
  [AC_MSG_ERROR([libiberty is missing (Debian: libiberty-dev)])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_CONFIG_FILES([Makefile unwind/unspool.pc])
AC_OUTPUT
