/* A job object stands where Linux has a cgroup. It limits committed memory, touched or not. */
#include "os/windows/win32.h"

#include <psapi.h>

size_t os_machine_memory(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    if (!GlobalMemoryStatusEx(&status)) return SIZE_MAX;
    return max_size(status.ullTotalPhys, status.ullTotalPageFile); /* the second has the first */
}

size_t os_process_memory(void) {
    PROCESS_MEMORY_COUNTERS used;
    return K32GetProcessMemoryInfo(GetCurrentProcess(), &used, sizeof used) ? used.WorkingSetSize
                                                                            : 0;
}

bool os_cgroup_memory(const char *root, struct memory_limits *limits) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {0};
    (void)root;
    *limits = (struct memory_limits){SIZE_MAX, SIZE_MAX};
    if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL))
        return true;
    DWORD set = job.BasicLimitInformation.LimitFlags;
    if (set & JOB_OBJECT_LIMIT_PROCESS_MEMORY) limits->hard = job.ProcessMemoryLimit;
    if (set & JOB_OBJECT_LIMIT_JOB_MEMORY)
        limits->hard = min_size(limits->hard, job.JobMemoryLimit);
    limits->soft = limits->hard;
    if (set & JOB_OBJECT_LIMIT_WORKINGSET)
        limits->soft = min_size(limits->soft, job.BasicLimitInformation.MaximumWorkingSetSize);
    return true;
}

size_t os_address_space_left(void) {
    return SIZE_MAX;
}

size_t os_data_left(void) {
    struct memory_limits job;
    PROCESS_MEMORY_COUNTERS used;
    os_cgroup_memory("", &job);
    if (job.hard == SIZE_MAX || !K32GetProcessMemoryInfo(GetCurrentProcess(), &used, sizeof used))
        return job.hard;
    return job.hard - min_size(job.hard, used.PagefileUsage);
}

/* Those of one processor group, which is where the system starts threads. */
unsigned os_processor_count(void) {
    enum { WHOLE_MACHINE = 10000 };
    const DWORD capped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate = {0};
    DWORD_PTR allowed = 0, all;
    size_t machine = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    size_t count = allowed ? (size_t)__builtin_popcountll(allowed) : machine;
    if (QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof rate,
                                  NULL) &&
        (rate.ControlFlags & capped) == capped)
        count = min_size(count, (machine * rate.CpuRate + WHOLE_MACHINE - 1) / WHOLE_MACHINE);
    return (unsigned)max_size(count, 1);
}

/* The system has no such limit, but the C library has one on streams. */
size_t os_file_limit(void) {
    return (size_t)_getmaxstdio();
}

/* The C library hands out the lowest free descriptor. */
bool os_open_files_exceed(size_t count) {
    return count <= INT_MAX && handle_of((int)count) != INVALID_HANDLE_VALUE;
}
