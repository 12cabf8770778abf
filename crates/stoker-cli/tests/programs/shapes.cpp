// Virtual calls, templates and inlining, for the tests of names and inlined frames.
#include <stdio.h>

namespace geometry {

template <typename T, int Rounds> inline __attribute__((always_inline)) T churn(T value) {
#pragma nounroll
  for (int i = 0; i < Rounds; i++)
    value = (value * 31 + 7) ^ (value >> 3) ^ (value << 5); // the hot line
  return value;
}

struct Shape {
  virtual unsigned area(unsigned scale, unsigned margin) const = 0;
};

struct Square : Shape {
  unsigned area(unsigned scale, unsigned margin) const override {
    return churn<unsigned, 50>(scale) + margin; // the call that is inlined
  }
};

struct Line : Shape {
  unsigned area(unsigned, unsigned margin) const override { return margin; }
};

} // namespace geometry

int main() {
  geometry::Square square;
  geometry::Line line;
  const geometry::Shape *volatile shapes[] = {&square, &square, &square, &line};
  unsigned sum = 0;
#pragma nounroll
  for (unsigned i = 0; i < 4000; i++)
    sum += shapes[i % 4]->area(i, 1);
  printf("%u\n", sum);
}
