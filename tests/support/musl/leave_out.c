/* Linked into a test program, leaves out the case that LEFT_OUT names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#ifdef LEFT_OUT
__attribute__((constructor)) static void leave_out(void) {
    cmocka_set_skip_filter(LEFT_OUT);
}
#endif
