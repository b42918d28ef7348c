/* What Loam asks of glibc's header of this name, for other C libraries. */
#pragma once

#include <cpuid.h>
#include <stdbool.h>

#define CPU_FEATURE_ACTIVE(feature) (__builtin_cpu_init(), CPU_HAS_##feature)
#define CPU_HAS_AVX2 __builtin_cpu_supports("avx2")
#define CPU_HAS_BMI1 __builtin_cpu_supports("bmi")
#define CPU_HAS_BMI2 __builtin_cpu_supports("bmi2")
#define CPU_HAS_LZCNT cpu_has_lzcnt() /* which not every compiler can name */

static inline bool cpu_has_lzcnt(void) {
    unsigned unused, features;
    return __get_cpuid(0x80000001, &unused, &unused, &features, &unused) && (features & bit_LZCNT);
}
