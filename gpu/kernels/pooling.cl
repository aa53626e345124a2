// Pooling on channels-last images. Each item makes one element of the result, and its neighbours the next channels.

// The twins of the structs in pooling.cpp.
typedef struct {
  i64 input;
  i64 output;
  i64 size;
  i64 stride;
  i64 padding;
} Window;

typedef struct {
  Window down;
  Window across;
  i64 channels;
  i64 count;  // of the result's elements
  Number area;
} Pooling;

typedef struct {
  index_t begin;
  index_t end;
} Span;

FUNCTION Span clipped(index_t begin, index_t end, index_t limit) {
  const Span span = {begin < 0 ? 0 : begin, end > limit ? limit : end};
  return span;
}

FUNCTION Span cells_under(const Window* window, index_t position) {
  const index_t first = position * (index_t)window->stride - (index_t)window->padding;
  return clipped(first, first + (index_t)window->size, (index_t)window->input);
}

FUNCTION Span windows_over(const Window* window, index_t cell) {
  const index_t stride = (index_t)window->stride;
  const index_t padded = cell + (index_t)window->padding;
  return clipped((padded - (index_t)window->size + stride) / stride, padded / stride + 1, (index_t)window->output);
}

typedef struct {
  index_t image;
  index_t y;
  index_t x;
  index_t channel;
} Element;

FUNCTION Element element_at(index_t i, index_t height, index_t width, index_t channels) {
  const index_t pixel = i / channels;
  const index_t line = pixel / width;
  const Element element = {line / height, line % height, pixel % width, i % channels};
  return element;
}

// With `is_max`, it also gives the cell that each maximum came from: the first, or the last NaN.
KERNEL void pool(BUFFER(u8, out), BUFFER(i32, cells), BUFFER(const u8, input), i32 dtype, Pooling pooling, i32 is_max) {
  OPEN(out);
  OPEN(cells);
  OPEN(input);
  const index_t channels = (index_t)pooling.channels;
  const index_t width = (index_t)pooling.across.input;
  FOR_EACH(i, pooling.count) {
    const Element at = element_at(i, (index_t)pooling.down.output, (index_t)pooling.across.output, channels);
    const index_t start = at.image * (index_t)pooling.down.input * width * channels + at.channel;
    const Span rows = cells_under(&pooling.down, at.y);
    const Span columns = cells_under(&pooling.across, at.x);
    Sum sum = {0, 0};
    Value best = -INFINITY;
    index_t best_cell = rows.begin * width + columns.begin;
    for (index_t y = rows.begin; y < rows.end; ++y) {
      for (index_t cell = y * width + columns.begin; cell < y * width + columns.end; ++cell) {
        const Value value = load(input, dtype, start + cell * channels);
        if (!is_max) {
          add_to(&sum, value);
        } else if (value > best || value != value) {
          best = value;
          best_cell = cell;
        }
      }
    }
    store(out, dtype, i, is_max ? best : sum.total / AS(T, pooling.area));
    if (is_max) cells[i] = (i32)best_cell;
  }
}

// Each cell gathers from the windows over it, so that no two items write to one place.
KERNEL void pool_backward(BUFFER(u8, out), BUFFER(const i32, cells), BUFFER(const u8, grad), i32 dtype, Pooling pooling,
                          i32 is_max) {
  OPEN(out);
  OPEN(cells);
  OPEN(grad);
  const index_t channels = (index_t)pooling.channels;
  const index_t width = (index_t)pooling.across.output;
  FOR_EACH(i, pooling.count) {
    const Element at = element_at(i, (index_t)pooling.down.input, (index_t)pooling.across.input, channels);
    const index_t start = at.image * (index_t)pooling.down.output * width * channels + at.channel;
    const index_t cell = at.y * (index_t)pooling.across.input + at.x;
    const Span rows = windows_over(&pooling.down, at.y);
    const Span columns = windows_over(&pooling.across, at.x);
    Value sum = 0;
    for (index_t y = rows.begin; y < rows.end; ++y) {
      for (index_t x = columns.begin; x < columns.end; ++x) {
        const index_t window = start + (y * width + x) * channels;
        if (!is_max || cells[window] == cell) sum += load(grad, dtype, window);
      }
    }
    store(out, dtype, i, is_max ? sum : sum / AS(T, pooling.area));
  }
}
