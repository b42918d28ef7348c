/* There is one arena already. */
#pragma once

#include_next <malloc.h>

#define mallopt(setting, value) ((void)0)
