/* All that Loam needs of an operating system. */
#pragma once

#include "os/arena.h"
#include "os/checker.h"
#include "os/frames.h"
#include "os/limits.h"
#include "os/loader.h"
#include "os/memory.h"
#include "os/probe.h"
#include "os/segments.h"
#include "os/stack.h"
#include "os/symbols.h"
#include "os/sync.h"
#include "os/tls.h"
#include "os/wipe.h"
#include "os/written.h"
