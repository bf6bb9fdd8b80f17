#include "client/src/base/tsan.h"

long tsan_order;
