#include "stock.h"

int discount(int price) { // never
  return price - 10; // never
}
