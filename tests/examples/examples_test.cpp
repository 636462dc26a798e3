#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "runtime/base/text.h"
#include "tests/support/process.h"

namespace warpshmem::testing {
namespace {

std::filesystem::path program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

Command under_our_launcher(int pes, const std::string& name) {
  return {{program("warpshmem-run"), "-n", concat(pes), program(name)}};
}

void expect_every_pe_ok(int pes, const Command& command) {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(occurrences(outcome.out, ": ok\n"), pes) << outcome;
}

std::string source_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(SOURCE_FOLDER "/" + path).rdbuf();
  return text.str();
}

/// The tutorial's code blocks in `language`, with an empty line between them.
std::string shown_in_tutorial(const std::string& language) {
  std::istringstream page(source_text("docs/tutorial.md"));
  std::string shown;
  bool is_inside = false;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("```")) {
      is_inside = line.substr(3) == language;
      if (is_inside && !shown.empty()) shown += '\n';
    } else if (is_inside) {
      shown += line + '\n';
    }
  }
  return shown;
}

TEST(Examples, TheTutorialShowsTheCodeOfFirstKernel) {
  const std::string code = source_text("examples/first_kernel.cu");
  EXPECT_EQ(shown_in_tutorial("cpp"), code.substr(code.find("#include")));
}

TEST(Examples, CpuRingRunsAloneAndUnderEitherLauncher) {
  expect_every_pe_ok(1, {{program("cpu_ring")}});
  expect_every_pe_ok(3, under_our_launcher(3, "cpu_ring"));
  expect_every_pe_ok(4, under_mpirun(4, {{program("cpu_ring")}}));
}

TEST(Examples, CheckpointSavesOneFileFromAllPes) {
  const std::string path = concat(::testing::TempDir(), "checkpoint-", getpid());
  Command command = under_our_launcher(3, "checkpoint");
  command.arguments.push_back(path);
  expect_every_pe_ok(3, command);
  EXPECT_EQ(std::filesystem::file_size(path), 24U << 20);
  std::filesystem::remove(path);
}

class GpuExamples : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(program("ring_shift"))) GTEST_SKIP() << "built without nvcc";
    if (!std::filesystem::exists("/dev/nvidiactl")) GTEST_SKIP() << "no GPU";
  }
};

TEST_F(GpuExamples, FirstKernelPrintsWhatTheTutorialShows) {
  const Outcome outcome = run(under_our_launcher(4, "first_kernel"));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, shown_in_tutorial("text"));
}

TEST_F(GpuExamples, RingShiftRunsUnderPlainMpirun) {
  expect_every_pe_ok(4, under_mpirun(4, {{program("ring_shift")}}));
}

TEST_F(GpuExamples, PipelineDeliversEveryChunk) {
  expect_every_pe_ok(3, under_our_launcher(3, "signal_pipeline"));
}

TEST_F(GpuExamples, MpiStartAgreesWithMpi) {
  if (!std::filesystem::exists(program("mpi_start"))) GTEST_SKIP() << "built without MPI";
  expect_every_pe_ok(2, under_mpirun(2, {{program("mpi_start")}}));
}

TEST_F(GpuExamples, JacobiMatchesOnePeWithUnevenAndManyBands) {
  for (const int pes : {3, 8}) expect_every_pe_ok(pes, under_our_launcher(pes, "jacobi"));
}

TEST_F(GpuExamples, TileMatmulMatchesItsSerialReference) {
  expect_every_pe_ok(3, under_our_launcher(3, "tile_matmul"));
}

TEST_F(GpuExamples, MoeMatchesItsSerialReference) {
  expect_every_pe_ok(3, under_our_launcher(3, "moe"));
}

}  // namespace
}  // namespace warpshmem::testing
