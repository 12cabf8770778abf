// Something for a compiler to work on that needs no headers: three sorts, for each of many types and orders.
template <class T> void exchange(T &a, T &b) { T kept = a; a = b; b = kept; }

template <class T, class Less> void insertion(T *items, int count, Less less) {
  for (int next = 1; next < count; next++)
    for (int at = next; at > 0 && less(items[at], items[at - 1]); at--) exchange(items[at], items[at - 1]);
}

template <class T, class Less> void sift(T *items, int root, int count, Less less) {
  for (int child; (child = 2 * root + 1) < count; root = child) {
    child += child + 1 < count && less(items[child], items[child + 1]);
    if (!less(items[root], items[child])) return;
    exchange(items[root], items[child]);
  }
}

template <class T, class Less> void heap(T *items, int count, Less less) {
  for (int root = count / 2; root-- > 0;) sift(items, root, count, less);
  while (count-- > 1) exchange(items[0], items[count]), sift(items, 0, count, less);
}

template <class T, class Less> void quick(T *items, int count, int depth, Less less) {
  if (count < 16) return insertion(items, count, less);
  if (depth == 0) return heap(items, count, less);
  int low = 0;
  for (int at = 1; at < count; at++)
    if (less(items[at], items[0])) exchange(items[++low], items[at]);
  exchange(items[0], items[low]);
  quick(items, low, depth - 1, less);
  quick(items + low + 1, count - low - 1, depth - 1, less);
}

template <int Width> struct Row { long long key; int rest[Width]; };

template <int Width> void sort_all(void *items, int count) {
  using R = Row<Width>;
  quick(static_cast<R *>(items), count, 32, [](const R &a, const R &b) { return a.key < b.key; });
  quick(static_cast<R *>(items), count, 32, [](const R &a, const R &b) { return a.rest[Width - 1] > b.rest[Width - 1]; });
  if constexpr (Width > 1) sort_all<Width - 1>(items, count);
}

void sort(void *items, int count) { sort_all<12>(items, count); }
