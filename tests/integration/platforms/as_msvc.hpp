// Makes the files that follow take their branches for Microsoft's compilers: for cl with AS_CL, and
// otherwise for clang-cl. The standard headers, which must see Clang as it is, come before this.
#pragma once

#undef __GNUC__
#undef __MINGW32__
#undef __MINGW64__
#define _MSC_VER 1944

#ifdef AS_CL
#undef __clang__
#undef __OPTIMIZE__
#ifndef _MSVC_TRADITIONAL
#define _MSVC_TRADITIONAL 0
#endif
#endif

#ifdef _WIN32
// MinGW has macros for these keywords.
#undef __declspec
#undef __forceinline
#undef __int64

// What Microsoft's <windows.h> defines, and MinGW's does not.
#define small char
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))

extern "C" __declspec(dllimport deprecated) char* strerror(int);
extern "C" __declspec(dllimport deprecated) FILE* _wfopen(const wchar_t*, const wchar_t*);
#endif
