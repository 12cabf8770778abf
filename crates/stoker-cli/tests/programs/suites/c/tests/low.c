#include "../src/stock.h"

int main(void) {
  return level(3) != 1; // once
}
