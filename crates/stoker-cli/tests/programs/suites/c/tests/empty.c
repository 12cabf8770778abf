#include "../src/stock.h"

int main(void) {
  return level(0); // once
}
