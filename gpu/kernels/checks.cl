// Kernels that only record a fault for a value out of range.

#if T == INT64
KERNEL void check_classes(BUFFER(const i64, labels), i64 count, i64 classes, FAULTS) {
  OPEN(labels);
  FOR_EACH(i, count) {
    if (labels[i] < 0 || labels[i] >= classes) record_fault(faults, FAULT_NLL_CLASS, labels[i], i, classes);
  }
}

KERNEL void check_range(BUFFER(i64, out), BUFFER(const i64, values), i64 count, i64 size, i32 are_lengths, FAULTS) {
  OPEN(out);
  OPEN(values);
  FOR_EACH(i, count) {
    const i64 value = values[i];
    out[i] = value;
    if (value < 0 || value > size - 1 + are_lengths)
      record_fault(faults, are_lengths ? FAULT_SEQUENCE_LENGTH : FAULT_INDEX, value, size, 0);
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

KERNEL void require(BUFFER(const u8, holds), BUFFER(const u8, x), i32 dtype, i64 count, i64 requirement, i64 limit,
                    FAULTS) {
  OPEN(holds);
  OPEN(x);
  FOR_EACH(i, count) {
    if (holds[i] != 0) continue;
    const Value value = load(x, dtype, i);
#if T == FLOAT64
    const i64 bits = double_bits(value);
#elif T == FLOAT32
    const i64 bits = float_bits(value);
#else
    const i64 bits = value;
#endif
    record_fault(faults, FAULT_REQUIREMENT, bits, requirement << 8 | T, limit);
  }
}
