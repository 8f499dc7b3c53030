// Writes, deletes, snapshots, compaction, reopening and scans, in a database in the current folder.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>

#include <leveldb/db.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>

static void check(const leveldb::Status &status) {
  if (!status.ok()) {
    std::fprintf(stderr, "%s\n", status.ToString().c_str());
    std::exit(1);
  }
}

static std::string key(unsigned number) { return "key" + std::to_string(number * 2654435761u % 40000); }

static void scan(leveldb::DB &db, const leveldb::ReadOptions &options) {
  std::unique_ptr<leveldb::Iterator> row(db.NewIterator(options));
  std::uint64_t rows = 0, hash = 0;
  for (row->SeekToFirst(); row->Valid(); row->Next(), ++rows)
    hash = hash * 31 + row->key()[row->key().size() - 1] + row->value().size();
  check(row->status());
  std::printf("%llu rows, hash %llx\n", (unsigned long long)rows, (unsigned long long)hash);
}

int main() {
  std::unique_ptr<const leveldb::FilterPolicy> filter(leveldb::NewBloomFilterPolicy(10));
  leveldb::Options options;
  options.create_if_missing = true;
  options.filter_policy = filter.get();
  check(leveldb::DestroyDB("workload.db", options));

  for (unsigned round = 0; round < 2; ++round) {
    leveldb::DB *opened;
    check(leveldb::DB::Open(options, "workload.db", &opened));
    std::unique_ptr<leveldb::DB> db(opened);
    leveldb::ReadOptions before;
    before.snapshot = db->GetSnapshot();
    for (unsigned i = 0; i < 20000; i += 4) {
      leveldb::WriteBatch batch;
      for (unsigned j = i; j < i + 4; ++j)
        batch.Put(key(j + round * 9000), std::string(j % 90, char('a' + j % 26)));
      batch.Delete(key(i / 2));
      check(db->Write({}, &batch));
    }
    db->CompactRange(nullptr, nullptr);
    unsigned found = 0;
    std::string value;
    for (unsigned i = 0; i < 30000; ++i)
      found += db->Get({}, key(i), &value).ok();
    std::printf("%u found\n", found);
    scan(*db, before);
    scan(*db, {});
    db->ReleaseSnapshot(before.snapshot);
  }
}
