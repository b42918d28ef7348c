/* Only for waiting until one pipe has input. */
#pragma once

struct pollfd {
    int fd, events;
};

enum { POLLIN = 1 };

#define poll(files, count, timeout) read((files)->fd, &(char){0}, count)
