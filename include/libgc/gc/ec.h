/* An *extensible cord* collects characters in a buffer, and so builds a cord quickly.
 *
 *     CORD_ec text;
 *     CORD_ec_init(text);
 *     for (int c; (c = getchar()) != EOF;) CORD_ec_append(text, c);
 *     CORD all = CORD_ec_to_cord(text); */
#ifndef EC_H
#define EC_H

#include "cord.h"

GC_BEGIN_C_

#ifndef CORD_BUFSZ
#define CORD_BUFSZ 128
#endif

/* Its text is that of ec_cord, then the buffer up to ec_bufptr. */
typedef struct CORD_ec_struct {
    CORD ec_cord;
    char *ec_bufptr;
    char ec_buf[CORD_BUFSZ + 1];
} CORD_ec[1];

void CORD_ec_flush_buf(CORD_ec text);
void CORD_ec_append_cord(CORD_ec text, CORD cord);

GC_END_C_

#define CORD_ec_init(text) ((void)((text)->ec_bufptr = (text)->ec_buf), (void)((text)->ec_cord = 0))
#define CORD_ec_to_cord(text) (CORD_ec_flush_buf(text), (text)->ec_cord)
#define CORD_ec_append(text, character)                                                            \
    ((text)->ec_bufptr - (text)->ec_buf < CORD_BUFSZ ? (void)0 : CORD_ec_flush_buf(text),          \
     (void)(*(text)->ec_bufptr++ = (character)))

#endif
