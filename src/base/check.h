/* Executed invariants. A release evaluates none of them. With LOAM_CHECKS at 1 it evaluates these
 * macros, and at 2, as for the tests, it also checks the whole heap around each collection. */
#pragma once

#include <assert.h>

#ifndef LOAM_CHECKS
#define LOAM_CHECKS 0
#endif

/* A rule's number is that in docs/architecture.md. */
#if LOAM_CHECKS
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((void)(0 && (condition)))
#endif
#define RULE(number, condition) ASSERT("rule " #number && (condition))
