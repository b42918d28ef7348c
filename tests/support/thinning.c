#include "thinning.h"

#include <stdio.h>
#include <stdlib.h>

size_t thinning(void) {
    const char *text = getenv("LOAM_TEST_THIN");
    char *end = NULL;
    long every = text && *text ? strtol(text, &end, 10) : 1;
    if (every >= 1 && (!end || !*end)) return (size_t)every;
    (void)fprintf(stderr, "LOAM_TEST_THIN is \"%s\", which is not a number from 1 up\n", text);
    exit(EXIT_FAILURE);
}
