#include "stock.h"

static int unused(int count) { // never
  return count + 1; // never
}

int level(int count) { // 2 times
  if (count == 0) // 2 times
    return 0; // once
  if (count < 10) // once
    return 1; // once
  return 2; // never
}
