/* replay.c has every child end with its parent. */
#pragma once

#define prctl(...) ((void)0)
