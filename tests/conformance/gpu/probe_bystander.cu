// The last file of a device link, which does not include our headers.
__global__ void stand_by() {}
