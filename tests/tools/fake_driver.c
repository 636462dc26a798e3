// Stands in for libcuda.so.1. FAKE_GPUS is the number of GPUs in the machine, or "crash".
#include <stdlib.h>
#include <string.h>

enum { kSuccess = 0, kNoDevice = 100 };

static int visible_gpus(void) {
  const char* selection = getenv("CUDA_VISIBLE_DEVICES");
  const char* installed = getenv("FAKE_GPUS");
  if (installed == NULL) return 0;
  if (strcmp(installed, "crash") == 0) _Exit(139);
  if (selection == NULL) return (int)strtol(installed, NULL, 10);
  int count = *selection != '\0';
  for (; *selection != '\0'; ++selection) count += *selection == ',';
  return count;
}

int cuInit(unsigned flags) {
  (void)flags;
  return visible_gpus() > 0 ? kSuccess : kNoDevice;
}

int cuDeviceGetCount(int* count) {
  *count = visible_gpus();
  return kSuccess;
}
