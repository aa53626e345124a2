// Kernels that only record a fault for a value out of range.

#if T == INT64
KERNEL void check_classes(BUFFER(const i64, labels), i64 count, i64 classes, FAULTS) {
  OPEN(labels);
  FOR_EACH(i, count) {
    if (labels[i] < 0 || labels[i] >= classes) record_fault(faults, FAULT_NLL_CLASS, labels[i], i, classes);
  }
}
#endif

KERNEL void check_probabilities(BUFFER(const u8, x), i32 dtype, i64 count, i32 kind, FAULTS) {
  OPEN(x);
  FOR_EACH(i, count) {
    const Value value = load(x, dtype, i);
    if (!(value < 0 || value > 1)) continue;
#if T == FLOAT64
    record_fault(faults, kind, double_bits(value), i, 8);
#else
    record_fault(faults, kind, float_bits((float)value), i, 4);
#endif
  }
}
