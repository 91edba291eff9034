AC_PREREQ([2.69])
AC_INIT([sbxfs], [0.2.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([FUSE], [fuse3 >= 3.14])
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.40])
PKG_CHECK_MODULES([YAML], [yaml-0.1])
dnl Not libunistring, which takes about three times as long to load at the start of each program.
PKG_CHECK_MODULES([UTF8PROC], [libutf8proc])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.14])
PKG_CHECK_MODULES([CRYPTO], [libcrypto >= 3])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1])
PKG_CHECK_MODULES([HTTPD], [libevent_extra libevent_openssl libevent_pthreads openssl])
PKG_CHECK_MODULES([CURL], [libcurl])
PKG_CHECK_MODULES([SECCOMP], [libseccomp])
PKG_CHECK_MODULES([GIT2], [libgit2])
PKG_CHECK_MODULES([NCURSES], [ncursesw])
PKG_CHECK_MODULES([CHECK], [check], [], [AC_MSG_WARN([Check is missing: make check will not build])])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing (Debian: uthash-dev)])])
AC_CHECK_HEADER([xxhash.h], [], [AC_MSG_ERROR([xxhash.h is missing (Debian: libxxhash-dev)])])
AC_CHECK_PROG([SCDOC], [scdoc], [scdoc])
AS_IF([test -z "$SCDOC"], [AC_MSG_ERROR([scdoc is missing: it builds the manual])])

dnl clang before 15 calls a variable unused when its clean-up is all that it is for.
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if defined __clang__ && __clang_major__ < 15
#error
#endif
]])], [], [QUIET_WARNINGS=-Wno-unused-variable])
AC_SUBST([QUIET_WARNINGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST, e.g. address,undefined])])
AS_CASE([$enable_sanitizers],
  [''|no], [HARDENING='-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection'],
  [SANITIZE="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"
   AC_DEFINE([SANITIZED], [1], [Built with sanitizers.])])
AM_CONDITIONAL([SANITIZED], [test -n "$SANITIZE"])
AC_SUBST([HARDENING])
AC_SUBST([SANITIZE])

dnl For sbxfs-init. It takes libc.a, and no run path in LDFLAGS: with one, glibc links it and then crashes.
AC_CACHE_CHECK([whether static position-independent programs work], [sbxfs_cv_static_pie],
  [saved_LDFLAGS=$LDFLAGS
   LDFLAGS="-fPIE -static-pie $LDFLAGS"
   AC_RUN_IFELSE([AC_LANG_PROGRAM()], [sbxfs_cv_static_pie=yes], [sbxfs_cv_static_pie=no],
     [sbxfs_cv_static_pie=no])
   LDFLAGS=$saved_LDFLAGS])
AM_CONDITIONAL([STATIC_PIE], [test "$sbxfs_cv_static_pie" = yes && test -z "$SANITIZE"])

AC_ARG_WITH([zshcompletiondir],
  [AS_HELP_STRING([--with-zshcompletiondir=DIR], [zsh completions @<:@DATADIR/zsh/site-functions@:>@])],
  [zshcompletiondir=$withval], [zshcompletiondir='${datadir}/zsh/site-functions'])
AC_SUBST([zshcompletiondir])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
