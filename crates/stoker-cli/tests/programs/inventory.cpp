// Long names, recursion, inlining and code that never runs, for the tests of the page. They find lines by their comments.
static volatile int sink;

namespace inventory {
namespace detail {

template <typename Key, typename Value> struct Pair {};

template <typename Entry, int Shelves> struct Catalogue {
  int find_by_name(const char *name, Entry) const {
    int hash = 0;
    for (int i = 0; i < 900; i++) // the long loop
      hash = hash * 31 + name[i % 4]; // the hot line
    return hash;
  }

  int find_by_price(unsigned low, unsigned high, Entry) const {
    int found = 0;
    for (unsigned price = low; price < high; price++) found += price % 3;
    return found;
  }

  int count_reserved(Entry) const {
    int count = 0;
    for (int i = 0; i < 300; i++) count ^= i;
    return count;
  }
};

} // namespace detail
} // namespace inventory

static int pong(int depth);

static int ping(int depth) {
  for (int i = 0; i < 40; i++) sink += i;
  return depth == 0 ? 0 : pong(depth - 1) + ping(depth - 1);
}

static int pong(int depth) {
  for (int i = 0; i < 20; i++) sink ^= i;
  return depth == 0 ? 0 : ping(depth - 1);
}

static int discount(int price) {
  if (price < 0) { // never true
    sink = 1; // the body
    if (price < -9) // never reached
      sink = 2;
  }
  return price / 2; // after the body
}

static int is_special(int n) {
  return n == 1 || n == 2 || n == 3 || n == 5 || n == 8 || n == 13 || n == 21 || n == 34; // seven branches
}

static int classify(int n) {
  switch (n % 6) { // seven ways
  case 0:
    return 10;
  case 1:
    return 21;
  case 2:
    return 32;
  case 3:
    return 43;
  case 4:
    return 54;
  case 5:
    return 65;
  }
  return 0; // no case
}

__attribute__((always_inline)) static inline int restock(int n) {
  int total = classify(n); // calls from inlined code
  for (int i = 0; i < 100; i++) total += i; // hot and inlined
  return total;
}

int write_off(int n) { // never called
  return n * 3;
}

int main(int argc, char **) {
  using Entry = inventory::detail::Pair<const char *, inventory::detail::Pair<unsigned long, double>>;
  inventory::detail::Catalogue<Entry, 16> catalogue;
  for (int n = 0; n < 12; n++) {
    sink = catalogue.find_by_name("bolt", Entry()) + n; // own and callees
    sink = catalogue.find_by_price(0, 500, Entry());
    sink = catalogue.count_reserved(Entry());
    sink = discount(n) + is_special(n);
    sink = restock(n); // the inlined call
  }
  sink = ping(7);
  return argc > 5 ? write_off(argc) : 0;
}
