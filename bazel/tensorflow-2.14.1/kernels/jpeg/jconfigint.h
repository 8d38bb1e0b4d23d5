// The private half of jconfig.h, for clang.
#pragma once

#define BUILD "opkiln"
#define PACKAGE_NAME "libjpeg-turbo"
#define VERSION "2.1.5"

#define FALLTHROUGH __attribute__((fallthrough));
#define HAVE_BUILTIN_CTZL
#define INLINE inline __attribute__((always_inline))
#define SIZEOF_SIZE_T __SIZEOF_SIZE_T__
#define THREAD_LOCAL _Thread_local
