/* Include os/os.h instead. */
#include "os/os.h"
