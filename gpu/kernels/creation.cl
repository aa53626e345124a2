// Evenly spaced values, computed in dtype T. Follows elements.cl.

KERNEL void sequence(BUFFER(u8, out), i32 dtype, i64 count, Number start, Number step, Number last) {
  OPEN(out);
  FOR_EACH(i, count) {
#if IS_FLOATING(T)
    // Rounded by itself, as on the CPU: fused with the sum, it could fall just short of a whole number.
    volatile Value distance = (Value)i * AS(T, step);
    store_element(dtype, out, i, i == count - 1 ? AS(T, last) : AS(T, start) + distance);
#else
    store_element(dtype, out, i, (u64)start + (u64)i * step);
#endif
  }
}
