// A few lines for a bundler to strip of their types, and to shrink.
export class Queue<Item> {
  private items: Item[] = [];
  push(item: Item): number { return this.items.push(item); }
  *drain(limit = Infinity): Iterable<Item> {
    while (limit-- > 0 && this.items.length > 0) yield this.items.shift()!;
  }
}
