/* Executed invariants. The tests are built with LOAM_CHECKS; a release evaluates none of them. */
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
