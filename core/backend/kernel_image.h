// Puts a fat binary that cmake/Kernels.cmake has made into a program or a library.
#pragma once

#define WARPSHMEM_DECLARE_KERNELS(name) \
  extern "C" __attribute__((visibility("hidden"))) const char warpshmem_##name[];

#define WARPSHMEM_EMBED_KERNELS(name)                                                          \
  asm(".pushsection .rodata\n.balign 16\n.globl warpshmem_" #name "\n.hidden warpshmem_" #name \
      "\nwarpshmem_" #name ":\n.incbin \"" WARPSHMEM_KERNEL_FOLDER "/" #name                   \
      ".fatbin\"\n.popsection");                                                               \
  WARPSHMEM_DECLARE_KERNELS(name)
