/* The version of the library. The ABI has its own, in abi.h. */
#ifndef TABI_VERSION_H
#define TABI_VERSION_H

/* NOLINTBEGIN(modernize-macro-to-enum): they are for #if. */
#define TABI_VERSION_MAJOR 0
#define TABI_VERSION_MINOR 2
#define TABI_VERSION_PATCH 0
/* NOLINTEND(modernize-macro-to-enum) */

/// The version of the library as one number, for `#if`. Version 1.2.3 is 10203. The other headers
/// include this one.
#define TABI_VERSION \
  ((TABI_VERSION_MAJOR * 10000) + (TABI_VERSION_MINOR * 100) + TABI_VERSION_PATCH)

#endif
