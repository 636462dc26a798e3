// The fat binary of kernels.cu. It has a file to itself, so that nothing else waits for nvcc.
#include "core/backend/kernel_image.h"

WARPSHMEM_EMBED_KERNELS(doctor_kernels)
