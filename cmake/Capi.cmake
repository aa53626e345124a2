# The C ABI, <reel/reel_c.h>. It needs nothing but the rest of the library, and so is always part of it.
reel_add_folder(capi)
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/capi/reel_c.h" "${REEL_INCLUDE_DIR}/reel/reel_c.h" SYMBOLIC)
