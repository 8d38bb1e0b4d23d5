// What libjpeg-turbo's CMake would write: eight-bit samples, the 6b interface, and no assembly.
#pragma once

#define BITS_IN_JSAMPLE 8
#define JPEG_LIB_VERSION 62
#define LIBJPEG_TURBO_VERSION 2.1.5
#define LIBJPEG_TURBO_VERSION_NUMBER 2001005

#define C_ARITH_CODING_SUPPORTED 1
#define D_ARITH_CODING_SUPPORTED 1
#define MEM_SRCDST_SUPPORTED 1
