int level(int count);
int discount(int price);

static inline int doubled(int count) { // never
  return 2 * count; // never
}
