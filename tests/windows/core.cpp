// Trains networks on a mapped file, on threads, with every kind of kernel, and holds their weights
// to those that write-jobs.R got from the package. tools/check-windows builds and runs it.
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "bridge/file_lock.h"
#include "bridge/mapped_file.h"
#include "core/train/session.h"
#include "parallel/team.h"

namespace nnmix {
namespace {

Value expected_case() {
#include "jobs.inc"
}

void expect(bool holds, const std::string& what) {
  std::printf("%s: %s\n", holds ? "ok" : "FAILED", what.c_str());
  if (!holds) std::exit(1);
}

template <class Work>
bool fails(Work work) {
  try {
    work();
  } catch (const Error&) {
    return true;
  }
  return false;
}

struct Collector : Owner {
  void tick() override {}
  Value notify(Index /*job*/, const Value& /*event*/) override { return {}; }
  void finished(Index job, const Value& result) override { results.at(job) = result; }

  std::vector<Value> results;
};

MatrixView columns_of(const char* records, const Value& test, Index first, Index count) {
  MatrixView view;
  view.doubles = reinterpret_cast<const double*>(records) + first;
  view.rows = test["rows"].count();
  view.columns = count;
  view.row_stride = test["columns"].count() + 2;  // the response and the checksum
  view.by_row = true;
  for (Index j = 0; j < count; ++j) view.column_starts.push_back(j);
  return view;
}

// Windows aligns the stack to 16 bytes, so these four shifts are all that a wide vector can meet.
[[gnu::noinline]] Value with_stack_shifted(Index shift, const std::function<Value()>& work) {
  void* gap = __builtin_alloca(16 * (1 + shift % 4));
  asm volatile("" : : "r"(gap) : "memory");
  return work();
}

void test_training(const Value& test, const char* records, const KernelSet& kernels,
                   Index threads) {
  const Index columns = test["columns"].count();
  const Value& jobs = test["jobs"];
  const Index count = length(jobs.items());
  TrainingData data{
      {columns_of(records, test, 0, columns), columns_of(records, test, columns, 1), {}}, {}};
  for (const Value::Field& job : jobs.items()) data.prepare(job.value["specification"], kernels);
  const Job train = [&](Index number, Host& host) {
    const Value& job = jobs.at(number % count);
    return with_stack_shifted(number / count, [&] {
      return open_session(job["specification"], job["state"], {kernels, nullptr})
          ->train(data, job["plan"], host);
    });
  };
  Collector owner;
  owner.results.resize(4 * count);
  run_jobs(4 * count, threads, train, owner);
  bool same = count > 0;
  for (Index number = 0; number < 4 * count; ++number) {
    const Value& result = owner.results[number];
    if (!result["error"].is_null()) throw Error(result["error"].text());
    same &= result["state"]["weights"].numbers() ==
            test["weights"][kernels.name].at(number % count).numbers();
  }
  expect(same, std::string(kernels.name) + " gives Linux's bits on " + std::to_string(threads) +
                   " thread(s)");
}

void test_failing_job() {
  Collector owner;
  owner.results.resize(8);
  const Job job = [](Index number, Host& host) {
    host.for_each(5, [number](Index task) {
      if (number == 3 && task > 1) throw Error("task " + std::to_string(task));
    });
    return Value::list().add_count("number", number);
  };
  run_jobs(8, 2, job, owner);
  expect(owner.results[3]["error"].text() == "task 2" && owner.results[7]["number"].count() == 7,
         "an error ends its own job and no other");
}

// On Windows a lock belongs to a handle, so one process can refuse itself.
void test_lock() {
  const std::optional<bridge::LockHandle> held = bridge::try_lock("lock");
  expect(held && !bridge::try_lock("lock"), "a lock keeps others out");
  bridge::release_lock(*held);
  expect(bridge::try_lock("lock").has_value(), "a released lock can be taken");
}

void test_mapping(const std::string& path, const bridge::MappedFile& file) {
  std::fstream writer(path, std::ios::in | std::ios::out | std::ios::binary);
  expect(writer.seekp(0, std::ios::end).write("appended", 8).flush().good() &&
             !fails(bridge::MappedFile::check_open),
         "a mapped file can be appended to");
  writer.seekp(0).write("?", 1).flush();
  expect(file.bytes()[0] == '?', "the view is the file itself, and no copy");
  expect(fails(bridge::MappedFile::check_open), "an overwritten file is noticed");
  expect(fails([&] { const bridge::MappedFile absent(path + "-absent", "", 64); }),
         "a missing file is an error");
}

}  // namespace
}  // namespace nnmix

int main() try {
  using namespace nnmix;
  const Value test = expected_case();
  const Index start = test["start"].count();
  const Index rows = test["rows"].count();
  const Index record = (test["columns"].count() + 2) * 8;
  bridge::MappedFile file("rows", "", start + rows * record);
  file.expect_rows(rows, record);
  expect(file.verify_block_of(0), "the rows match their checksums");
  for (const KernelSet* kernels : available_kernels()) {
    for (const Index threads : {1, 2}) test_training(test, file.bytes() + start, *kernels, threads);
  }
  test_failing_job();
  test_lock();
  test_mapping("rows", file);
  return 0;
} catch (const std::exception& error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
