/* For the children of replay.c. */
#pragma once

#include <sys/types.h>

#define WTERMSIG(status) ((status)&0x7f)
#define WEXITSTATUS(status) ((status) >> 8 & 0xff)
#define WIFEXITED(status) (WTERMSIG(status) == 0)
#define WIFSIGNALED(status) (WTERMSIG(status) != 0)

pid_t waitpid(pid_t child, int *status, int options);
