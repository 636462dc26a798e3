// One PE of a test job, on the public API alone. It does the steps on its command line in turn.
//
// A step is [FIRST[-LAST]:]NAME[=ARGUMENT]. With a range, only those ranks do it. record.sh gives
// the rank as TEST_RANK, and the job's folder as TEST_FOLDER.

#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <warpshmem.h>

static int rank;
static long* counter;
static double init_began;
static double init_ended;
static double init_cpu_seconds;
static const void* (*mpi_step)(const char*);

/// It comes before the C library's. With TEST_OLD_KERNEL it lacks TCP_RTO_MAX_MS, as Linux
/// before 6.15 does.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
int setsockopt(int fd, int level, int option, const void* value, socklen_t length) {
  if (level == IPPROTO_TCP && option == 44 && getenv("TEST_OLD_KERNEL") != NULL) {
    errno = ENOPROTOOPT;
    return -1;
  }
  return (int)syscall(SYS_setsockopt, fd, level, option, value, length);
}

static void require(int holds, const char* what) {
  if (holds) return;
  printf("not as required: %s\n", what);
  exit(3);
}

static const char* variable(const char* name) {
  const char* value = getenv(name);
  require(value != NULL, name);
  return value;
}

static int number(const char* text) { return (int)strtol(text, NULL, 10); }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void await_file(const char* name) {
  const double deadline = now() + 120;
  while (access(name, F_OK) != 0) {
    require(now() < deadline, name);
    usleep(10000);
  }
}

static void init_by_id(void) {
  nvshmemx_uniqueid_t id;
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  await_file("id");
  FILE* file = fopen("id", "rb");
  require(file != NULL && fread(&id, sizeof id, 1, file) == 1 && fclose(file) == 0, "reading id");
  nvshmemx_set_attr_uniqueid_args(rank, number(variable("TEST_SIZE")), &id, &attributes);
  nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes);
}

static void make_id(void) {
  nvshmemx_uniqueid_t id;
  require(nvshmemx_get_uniqueid(&id) == 0, "making an id");
  FILE* file = fopen("id.new", "wb");
  require(file != NULL && fwrite(&id, sizeof id, 1, file) == 1 && fclose(file) == 0, "writing id");
  require(rename("id.new", "id") == 0, "publishing id");
}

/// `module` is a build of tests/bootstrap/mpi_user.c.
static void load_mpi(const char* module) {
  void* handle = dlopen(module, RTLD_NOW | RTLD_GLOBAL);
  require(handle != NULL, module);
  *(void**)&mpi_step = dlsym(handle, "mpi_step");
}

static void init_by_mpi(void) {
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  attributes.mpi_comm = (void*)mpi_step("world");
  nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes);
}

/// Puts to every PE and adds on PE 0, then prints the route to each.
static void check(void) {
  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();
  long* words = nvshmem_calloc((size_t)pes + 1, sizeof(long));
  require(words != NULL, "allocating");
  for (int pe = 0; pe < pes; ++pe) nvshmem_long_p(&words[me], 1000L * me + pe + 1, pe);
  nvshmem_long_atomic_add(&words[pes], me + 1, 0);
  nvshmem_barrier_all();
  for (int pe = 0; pe < pes; ++pe) require(words[pe] == 1000L * pe + me + 1, "a put");
  require(nvshmem_long_g(&words[pes], 0) == pes * (pes + 1L) / 2, "the sum");
  printf("PE %d of %d, %d on its node, routes", me, pes, nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE));
  for (int pe = 0; pe < pes; ++pe) printf(" %s", warpshmem_route(pe));
  printf("\n");
  nvshmem_free(words);
}

/// Tells the test that this PE has come so far, and its process id, in the file RANK.`kind`.
static void mark(const char* kind) {
  char name[64];
  snprintf(name, sizeof name, "%d.%s", rank, kind);
  FILE* file = fopen(name, "w");
  require(file != NULL && fprintf(file, "%d\n", getpid()) > 0 && fclose(file) == 0, name);
}

static void wait_for_nobody(void) {
  long* word = nvshmem_calloc(1, sizeof(long));
  mark("mark");
  nvshmem_long_wait_until(word, NVSHMEM_CMP_EQ, 1);
}

static void compute(double seconds) {
  const double end = now() + seconds;
  while (now() < end) continue;
}

/// Sends enough to the next PE to use many of the provider's buffers.
static void flood(void) {
  enum { kBytes = 1 << 20, kPiece = 2000 };
  const int pes = nvshmem_n_pes();
  char* bytes = nvshmem_calloc(2, kBytes);
  require(bytes != NULL, "allocating");
  memset(bytes, nvshmem_my_pe() + 1, kBytes);
  const int next = (nvshmem_my_pe() + 1) % pes;
  for (int at = 0; at + kPiece <= kBytes; at += kPiece) {
    nvshmem_putmem_nbi(bytes + kBytes + at, bytes, kPiece, next);
  }
  nvshmem_quiet();
  nvshmem_putmem(bytes + kBytes, bytes, kBytes, next);
  nvshmem_barrier_all();
  require(bytes[2 * kBytes - 1] == (nvshmem_my_pe() + pes - 1) % pes + 1, "a large put");
  nvshmem_free(bytes);
}

/// Leaves `spare` descriptors under a soft limit, and with `is_hard` under the hard one too.
static void limit_descriptors(int spare, int is_hard) {
  struct rlimit limit;
  require(getrlimit(RLIMIT_NOFILE, &limit) == 0, "reading the limit");
  limit.rlim_cur = 200;
  if (is_hard) limit.rlim_max = limit.rlim_cur;
  require(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setting the limit");
  while (open("/dev/null", O_RDONLY) >= 0) continue;
  for (int fd = 199; fd > 199 - spare; --fd) close(fd);
}

static void print_pmix_version(void) {
  void* pmix = dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);
  const char* (*version)(void) = NULL;
  if (pmix != NULL) *(void**)&version = dlsym(pmix, "PMIx_Get_version");
  printf("client: %s\n", version != NULL ? version() : "none");
}

static void run_step(const char* step, char* argument) {
  const double amount = strtod(argument, NULL);
  if (strcmp(step, "init") == 0) {
    const clock_t cpu_before = clock();
    init_began = now();
    nvshmem_init();
    init_cpu_seconds = (double)(clock() - cpu_before) / CLOCKS_PER_SEC;
    init_ended = now();
  } else if (strcmp(step, "init_times") == 0) {
    printf("init from %f to %f using %f\n", init_began, init_ended, init_cpu_seconds);
  } else if (strcmp(step, "make_id") == 0) {
    make_id();
  } else if (strcmp(step, "init_by_id") == 0) {
    init_by_id();
  } else if (strcmp(step, "load_mpi") == 0) {
    load_mpi(argument);
  } else if (strcmp(step, "mpi") == 0) {
    mpi_step(argument);
  } else if (strcmp(step, "init_by_mpi") == 0) {
    init_by_mpi();
  } else if (strcmp(step, "check") == 0) {
    check();
  } else if (strcmp(step, "make_counter") == 0) {
    counter = nvshmem_calloc(1, sizeof(long));
  } else if (strcmp(step, "count_on") == 0) {
    require(nvshmem_long_atomic_fetch_inc(counter, number(argument)) == 0, "the first count");
  } else if (strcmp(step, "flood") == 0) {
    flood();
  } else if (strcmp(step, "soft_spare_descriptors") == 0) {
    limit_descriptors(number(argument), 0);
  } else if (strcmp(step, "hard_spare_descriptors") == 0) {
    limit_descriptors(number(argument), 1);
  } else if (strcmp(step, "finalize") == 0) {
    nvshmem_finalize();
  } else if (strcmp(step, "global_exit") == 0) {
    nvshmem_global_exit(number(argument));
  } else if (strcmp(step, "wait_for_nobody") == 0) {
    wait_for_nobody();
  } else if (strcmp(step, "pmix_version") == 0) {
    print_pmix_version();
  } else if (strcmp(step, "set") == 0) {
    putenv(argument);
  } else if (strcmp(step, "mark") == 0) {
    mark(*argument != '\0' ? argument : "mark");
  } else if (strcmp(step, "await") == 0) {
    await_file(argument);
  } else if (strcmp(step, "sleep") == 0) {
    usleep((useconds_t)(amount * 1e6));
  } else if (strcmp(step, "compute") == 0) {
    compute(amount);
  } else if (strcmp(step, "stop") == 0) {
    raise(SIGSTOP);
  } else if (strcmp(step, "die") == 0) {
    raise(SIGKILL);
  } else {
    require(strcmp(step, "exit") == 0, step);
    exit(number(argument));
  }
}

int main(int argc, char** argv) {
  rank = number(variable("TEST_RANK"));
  require(chdir(variable("TEST_FOLDER")) == 0, "entering TEST_FOLDER");
  for (int i = 1; i < argc; ++i) {
    char* step = argv[i];
    if (*step >= '0' && *step <= '9') {
      const long first = strtol(step, &step, 10);
      const long last = *step == '-' ? strtol(step + 1, &step, 10) : first;
      if (rank < first || rank > last) continue;
      ++step;
    }
    char* argument = strchrnul(step, '=');
    if (*argument == '=') *argument++ = '\0';
    run_step(step, argument);
  }
  return 0;
}
