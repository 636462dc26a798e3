// The one member of libnvshmem_device.a. CUDA learns of a device link only when the constructor of
// its last file has run, and that file need not include our headers. An archive follows the files
// on the linker's command line, so this constructor runs after theirs. See
// warpshmem/state/module.h.

__attribute__((visibility("hidden"))) int warpshmem_link_end = 1;

// Weak, so that the archive can be linked whole with no other library.
__attribute__((weak)) void warpshmem_module_settle(void);

__attribute__((constructor)) static void settle_modules(void) {
  if (warpshmem_module_settle) warpshmem_module_settle();
}
