// Scans of [outer, length, inner] along the middle. Each item takes one segment of one column. A first launch finds
// what each segment does to the running value; those totals are scanned in turn, and a last launch starts from them.

// The twins of those in scans.cpp.
#define SUM 0
#define PRODUCT 1
#define LINEAR 2
#define GREATEST 3

typedef struct {
  i64 columns;
  i64 length;
  i64 inner;
  i64 segments;
  i32 segment_length;
  i32 kind;
} Scan;

FUNCTION Value advance(int kind, Value so_far, Value factor, Value x) {
  if (kind == SUM) return plus(so_far, x);
  if (kind == LINEAR) return plus_product(x, so_far, factor);
#if IS_FLOATING(T)
  if (kind == PRODUCT) return so_far * x;
  if (so_far != so_far) return so_far;
#else
  if (kind == PRODUCT) return plus_product(0, so_far, x);
#endif
  return (kind == GREATEST ? so_far > x : so_far < x) ? so_far : x;
}

// With `gives_totals`, writes each segment's total and, if LINEAR, the product of its factors. Otherwise writes every
// running value, where `totals` has that at the end of each segment.
KERNEL void scan_segments(BUFFER(Value, out), BUFFER(Value, totals), BUFFER(Value, products), BUFFER(const Value, factors),
                          BUFFER(const Value, x), Scan scan, i32 gives_totals) {
  OPEN(out);
  OPEN(totals);
  OPEN(products);
  OPEN(factors);
  OPEN(x);
  const index_t inner = (index_t)scan.inner;
  FOR_EACH(item, scan.columns * scan.segments) {
    const index_t segment = item / inner % (index_t)scan.segments;
    const index_t slab = item / inner / (index_t)scan.segments;
    const index_t first = segment * scan.segment_length;
    const index_t start = (slab * (index_t)scan.length + first) * inner + item % inner;
    const bool continues = !gives_totals && segment > 0;
    const Value before = continues ? totals[item - inner] : 0;
    Value running = 0;
    Value product = 1;
    for (int i = 0; i < scan.segment_length && first + i < scan.length; ++i) {
      const index_t at = start + i * inner;
      const Value factor = scan.kind == LINEAR ? factors[at] : 1;
      running = i == 0 ? x[at] : advance(scan.kind, running, factor, x[at]);
      product = plus_product(0, product, factor);
      // Joined only now, so that a large sum does not swallow the small terms one by one.
      if (!gives_totals) out[at] = continues ? advance(scan.kind, before, product, running) : running;
    }
    if (gives_totals) totals[item] = running;
    if (gives_totals && scan.kind == LINEAR) products[item] = product;
  }
}
