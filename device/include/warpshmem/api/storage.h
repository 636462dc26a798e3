/* Files into and out of the symmetric heap, or any other GPU or host memory.
 *
 * A result of type int is 0 or an NVSHMEMX_ERROR_* code, and no failure ends the job. A transfer
 * begins after the work that is on `stream` at the call. `options` may be NULL. Only the team calls
 * need a job; the others may be made from any number of threads at once. */
#pragma once

#include "../types/types.h"

WARPSHMEM_BEGIN_C

enum warpshmem_file_engine {
  WARPSHMEM_FILE_AUTO = 0,     /* as WARPSHMEM_FILE_ENGINE says, and by default chosen per file */
  WARPSHMEM_FILE_CACHED = 1,   /* threads, through the page cache */
  WARPSHMEM_FILE_UNCACHED = 2, /* threads, with O_DIRECT */
  WARPSHMEM_FILE_CUFILE = 3    /* NVIDIA's cuFile; the reason says whether its path is direct */
};

typedef struct {
  int engine;   /* the one that ran; WARPSHMEM_FILE_AUTO if the call failed before the choice */
  int os_error; /* the errno of a failure, or 0; ENODATA for a short file */
  char reason[504];
} warpshmem_file_report;

/** All zero gives the defaults. */
typedef struct {
  int engine;
  /** Filled when the transfer ends, also by a failure. For an asynchronous one, by the wait. */
  warpshmem_file_report* report;
  /** A blocking call runs this on its own thread every 0.1 s. A result other than 0 cancels. */
  int (*progress)(void* context, uint64_t done, uint64_t total);
  void* context;
  /** Host bytes that a save or an append puts before the data. In a team, those of rank 0. */
  const void* header;
  size_t header_bytes;
} warpshmem_file_options;

/** Reads exactly `bytes`. A file that is too short leaves `dest` as it was. */
WARPSHMEM_EXPORT int warpshmem_file_read(const char* path, uint64_t offset, void* dest,
                                         size_t bytes, cudaStream_t stream,
                                         const warpshmem_file_options* options);

/** Writes in place, and makes the file if need be. Other bytes of it stay. It does not sync. */
WARPSHMEM_EXPORT int warpshmem_file_write(const char* path, uint64_t offset, const void* source,
                                          size_t bytes, cudaStream_t stream,
                                          const warpshmem_file_options* options);

/** Replaces the whole file, by a temporary one that is synced and then renamed. */
WARPSHMEM_EXPORT int warpshmem_file_save(const char* path, const void* source, size_t bytes,
                                         cudaStream_t stream,
                                         const warpshmem_file_options* options);

/** Writes at the end, and makes the file if need be. It does not sync. Appends from any number of
 * threads and processes follow each other whole. It always takes the cached engine. */
WARPSHMEM_EXPORT int warpshmem_file_append(const char* path, const void* source, size_t bytes,
                                           cudaStream_t stream,
                                           const warpshmem_file_options* options);

/* Read, write and save, returning once the file is open. The memory must be left alone until the
 * wait, also by later work on the stream. After a failure `*transfer` is NULL. */
typedef struct warpshmem_file_transfer warpshmem_file_transfer;

WARPSHMEM_EXPORT int warpshmem_file_read_async(const char* path, uint64_t offset, void* dest,
                                               size_t bytes, cudaStream_t stream,
                                               const warpshmem_file_options* options,
                                               warpshmem_file_transfer** transfer);
WARPSHMEM_EXPORT int warpshmem_file_write_async(const char* path, uint64_t offset,
                                                const void* source, size_t bytes,
                                                cudaStream_t stream,
                                                const warpshmem_file_options* options,
                                                warpshmem_file_transfer** transfer);
WARPSHMEM_EXPORT int warpshmem_file_save_async(const char* path, const void* source, size_t bytes,
                                               cudaStream_t stream,
                                               const warpshmem_file_options* options,
                                               warpshmem_file_transfer** transfer);

/** 1 if the wait would return at once, else 0. `done`, unless NULL, gets the bytes moved so far. */
WARPSHMEM_EXPORT int warpshmem_file_test(const warpshmem_file_transfer* transfer, uint64_t* done);

/** Asks for an early end. The wait then fails with ECANCELED, unless the transfer had ended. */
WARPSHMEM_EXPORT void warpshmem_file_cancel(warpshmem_file_transfer* transfer);

/** Gives the transfer's result, and frees the handle. Every transfer needs exactly one. */
WARPSHMEM_EXPORT int warpshmem_file_wait(warpshmem_file_transfer* transfer);

/* Collective over a team, and blocking. A failure on one member is a failure on all. */

/** Every member gets the whole range in the symmetric `dest`, but reads only a slice of it from
 * storage. All pass the same `offset`, `dest` and `bytes`. */
WARPSHMEM_EXPORT int warpshmem_file_team_read(nvshmem_team_t team, const char* path,
                                              uint64_t offset, void* dest, size_t bytes,
                                              cudaStream_t stream,
                                              const warpshmem_file_options* options);

/** Each member gives a shard of any size, from any memory. The shards follow each other in the
 * order of the ranks: from `offset`, which is the same on all, or from the end of the header. */
WARPSHMEM_EXPORT int warpshmem_file_team_write(nvshmem_team_t team, const char* path,
                                               uint64_t offset, const void* source, size_t bytes,
                                               cudaStream_t stream,
                                               const warpshmem_file_options* options);
WARPSHMEM_EXPORT int warpshmem_file_team_save(nvshmem_team_t team, const char* path,
                                              const void* source, size_t bytes, cudaStream_t stream,
                                              const warpshmem_file_options* options);
WARPSHMEM_EXPORT int warpshmem_file_team_append(nvshmem_team_t team, const char* path,
                                                const void* source, size_t bytes,
                                                cudaStream_t stream,
                                                const warpshmem_file_options* options);

/** For agreeing on a header: `all` gets the `note` of every member, in the order of the ranks. Both
 * are host memory. `bytes` is the same on all, and at most 4096. */
WARPSHMEM_EXPORT int warpshmem_file_team_notes(nvshmem_team_t team, const void* note, size_t bytes,
                                               void* all);

WARPSHMEM_END_C
