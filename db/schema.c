/* The schema, as the steps that lead to it. A released step never changes: add another. */
#include "db/store.h"

/* Step N takes a log from version N to N + 1. docs/formats.md describes the result. */
static const char *const steps[KT_SCHEMA_VERSION] = {
    "CREATE TABLE workloads (\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  key INTEGER NOT NULL,\n"
    "  family INTEGER NOT NULL,\n"
    "  text TEXT NOT NULL,\n"
    "  UNIQUE (family, text));\n"

    "CREATE TABLE devices (\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  target TEXT NOT NULL UNIQUE);\n"

    "CREATE TABLE subjects (\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  workload INTEGER NOT NULL REFERENCES workloads,\n"
    "  device INTEGER NOT NULL REFERENCES devices,\n"
    "  threads INTEGER NOT NULL,\n"
    "  layouts TEXT NOT NULL,\n"
    "  trials INTEGER NOT NULL DEFAULT 0,\n"
    "  UNIQUE (workload, device, threads, layouts));\n"

    "CREATE TABLE trials (\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  subject INTEGER NOT NULL REFERENCES subjects,\n"
    "  hash BLOB NOT NULL,\n"
    "  schedule TEXT NOT NULL,\n"
    "  template_version INTEGER NOT NULL,\n"
    "  outcome TEXT NOT NULL,\n"
    "  message TEXT NOT NULL,\n"
    "  samples TEXT NOT NULL,\n"
    "  time INTEGER NOT NULL,\n"
    "  caches TEXT NOT NULL,\n"
    "  confirmed INTEGER NOT NULL,\n"
    "  is_default INTEGER NOT NULL,\n"
    "  baseline INTEGER NOT NULL,\n"
    "  emulated INTEGER NOT NULL,\n"
    "  compiler_version TEXT NOT NULL,\n"
    "  date INTEGER NOT NULL,\n"
    "  UNIQUE (subject, hash));\n"

    "CREATE INDEX trials_confirmed ON trials (subject, date) WHERE " KT_SQL_CONFIRMED ";\n"
    "CREATE INDEX trials_disqualifying ON trials (subject) WHERE " KT_SQL_DISQUALIFYING ";\n"
    "CREATE INDEX trials_by_speed ON trials (subject, " KT_SQL_RATIO ", time)\n"
    "  WHERE " KT_SQL_UNCONFIRMED ";\n",
};

void kt_migrate(kt_store *store, int version) {
  for (; version < KT_SCHEMA_VERSION; version++) kt_execute(store, steps[version]);
  kt_execute(store, kt_format(store->arena, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                              KT_APPLICATION_ID, KT_SCHEMA_VERSION));
}
