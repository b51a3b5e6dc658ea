AC_INIT([unspool], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

PKG_CHECK_MODULES([UNWIND], [libelf capstone >= 4])
PKG_CHECK_MODULES([REPORT], [glib-2.0 >= 2.70 jansson zlib])
PKG_CHECK_MODULES([PROFILER], [libdw])

# These two ship no pkg-config file.
AC_CHECK_LIB([pfm], [pfm_initialize], [PROFILER_LIBS="$PROFILER_LIBS -lpfm"],
  [AC_MSG_ERROR([libpfm4 is missing (Debian: libpfm4-dev)])])
AC_CHECK_LIB([iberty], [rust_demangle_callback], [PROFILER_LIBS="$PROFILER_LIBS -liberty"],
  [AC_MSG_ERROR([libiberty is missing (Debian: libiberty-dev)])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
