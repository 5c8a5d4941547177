/* Work stealing: every task is done once, after all those of the launch before. */
#include <math.h>
#include <omp.h>
#include <sched.h>

#include "base/clock.h"
#include "runtime/cpu/team.h"
#include "tests/support/check.h"

static const int64_t launches[] = {1, 2, 3, 1, 1, 7, 16, 17, 100, 1, 1001, 5};
enum { LAUNCHES = KT_COUNT(launches), MOST_TASKS = 1001 };

typedef struct record {
  atomic_int times[LAUNCHES][MOST_TASKS];
  atomic_int done[LAUNCHES];
  atomic_int early;
} record;

/* Returns the number of tasks that it did. With `random`, it is slow now and then. */
static int64_t work(kt_team_thread self, record *r, kt_random *random) {
  int64_t own = 0;
  for (int i = 0; i < LAUNCHES; i++) {
    kt_begin_launch(&self, launches[i]);
    for (int64_t begin, end; kt_next_tasks(&self, &begin, &end); own += end - begin) {
      r->early += i > 0 && r->done[i - 1] != launches[i - 1];
      if (random && !kt_random_below(random, 8)) sched_yield();
      for (int64_t task = begin; task < end; task++) r->times[i][task]++;
      r->done[i] += (int)(end - begin);
    }
  }
  return own;
}

static void check_record(const record *r) {
  assert_int_equal(r->early, 0);
  for (int i = 0; i < LAUNCHES; i++) {
    for (int task = 0; task < MOST_TASKS; task++) {
      assert_int_equal(r->times[i][task], task < launches[i]);
    }
  }
}

static void nobody_waits_for_an_absent_thread(void **state) {
  kt_team team;
  assert_true(kt_create_team(&team, 3));
  for (int present = 0; present < 3; present++) {
    record *r = KT_NEW(*state, record, 1);
    kt_reset_team(&team, 3);
    work(kt_join_team(&team, present, 3), r, NULL);
    assert_int_equal(work(kt_join_team(&team, (present + 1) % 3, 3), r, NULL), 0);
    check_record(r);
  }
  kt_free_team(&team);
}

static void threads_share_the_tasks(void **state) {
  for (int run = 0; run < 60; run++) {
    int threads = 2 + run % 4;
    record *r = KT_NEW(*state, record, 1);
    kt_team team;
    assert_true(kt_create_team(&team, threads));
    kt_reset_team(&team, threads);
    double before = kt_now(), earliest = INFINITY, latest = 0;
#pragma omp parallel num_threads(threads) reduction(min : earliest) reduction(max : latest)
    {
      kt_team_thread self = kt_join_team(&team, omp_get_thread_num(), omp_get_num_threads());
      earliest = latest = kt_wait_for_team(&self);
      work(self, r, &(kt_random){.state = (uint64_t)run * 8 + (uint64_t)self.thread});
    }
    /* However late a thread wakes, it is told when the work began. */
    assert_true(before <= earliest && earliest == latest);
    check_record(r);
    kt_free_team(&team);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(nobody_waits_for_an_absent_thread),
      cmocka_unit_test(threads_share_the_tasks),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
