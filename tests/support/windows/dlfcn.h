/* DLLs, under the names that the tests use. */
#pragma once

enum { RTLD_NOW = 1, RTLD_LAZY = 1 };
#define RTLD_DEFAULT ((void *)0) /* here, the drop-in */

typedef struct {
    const char *dli_fname;
} Dl_info;

void *dlopen(const char *path, int mode);
void *dlsym(void *library, const char *name);
const char *dlerror(void);
int dlclose(void *library);
int dladdr(const void *address, Dl_info *about);
