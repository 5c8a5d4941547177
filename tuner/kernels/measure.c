/* The tuner's side of KERNEL, BUILD, VERIFY and SAMPLE. */
#include "tuner/kernels/measure.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "spec/source.h"

/* A worker keeps a descriptor for each C kernel that it has built. */
enum { MOST_BUILDS_OF_A_WORKER = 200 };

/* A configuration may take `patience` times as long as a sound one did, and the grace more. */
static const double patience = 10, build_grace = 60, run_grace = 2, first_timeout = 600;

static kt_status send_kernel(kt_kernel_measurer *m, kt_arena *arena) {
  const kt_own_kernel *kernel = m->kernel;
  kt_text request = kt_begin_request(arena, KT_KERNEL);
  kt_put_integer(&request, m->threads);
  kt_put_integer(&request, kernel->options.count);
  for (int i = 0; i < kernel->options.count; i++) kt_put_string(&request, kernel->options.items[i]);
  kt_put_integer(&request, kernel->arguments.count);
  for (int i = 0; i < kernel->arguments.count; i++)
    kt_put_kernel_argument(&request, &kernel->arguments.items[i]);
  return kt_annotate(kt_runner_call(m->runner, &request, first_timeout, NULL),
                     "cannot make the kernel's arguments");
}

kt_status kt_ready_measurer(kt_kernel_measurer *m, kt_arena *arena) {
  if (m->builds >= MOST_BUILDS_OF_A_WORKER) kt_runner_close(m->runner);
  if (m->runner->is_up && m->has_kernel) return NULL;
  if (!m->runner->takes_own_kernels)
    return kt_fail(
        KT_UNSUPPORTED,
        "the worker is too old to build a specification's kernel; install this release there");
  if (m->kernel->backend == KT_CUDA && !m->nvrtc.major)
    KT_TRY(kt_nvrtc_load(arena, m->target->capability, &m->nvrtc));
  memset(m->slots, 0, sizeof m->slots);
  m->builds = 0, m->has_kernel = false;
  KT_TRY(kt_runner_reset(m->runner, arena, m->threads, 0));
  KT_TRY(send_kernel(m, arena));
  m->has_kernel = true;
  return NULL;
}

/* Makes a failure the configuration's own, unless it is the run's. `refused` is the outcome of one
 * that the worker survived. */
static kt_status blame(kt_arena *arena, kt_status status, kt_outcome refused,
                       kt_kernel_verdict *verdict) {
  kt_code code = kt_status_code(status);
  if (!status || code == KT_INTERRUPTED || code == KT_UNAVAILABLE) return status;
  bool has_died = refused != KT_TRIAL_UNBUILT && (code == KT_IO || code == KT_DEVICE_FAILED);
  verdict->outcome = code == KT_TIMED_OUT ? KT_TRIAL_HUNG : has_died ? KT_TRIAL_CRASHED : refused;
  verdict->message = kt_printable(arena, kt_status_message(status));
  kt_status_free(status);
  return NULL;
}

/* NVRTC runs here, as it does for models, so the worker's machine needs only a driver. */
static kt_status compile_cuda(const kt_kernel_measurer *m, kt_arena *arena, const char **name,
                              kt_bytes *code) {
  kt_words options = {0};
  KT_PUSH(arena, options,
          kt_format(arena, "--gpu-architecture=%s", m->target->device.architecture));
  for (int i = 0; i < m->kernel->options.count; i++)
    KT_PUSH(arena, options, m->kernel->options.items[i]);
  kt_nvrtc_output output;
  kt_status status = kt_nvrtc_compile(arena, &m->nvrtc, code->data, options, *name, &output);
  if (status && *output.log) {
    kt_status_free(status);
    return kt_fail(KT_INVALID, "%s", kt_first_error(arena, output.log));
  }
  KT_TRY(status);
  kt_text unit = {.arena = arena};
  kt_put_bytes(&unit, output.cubin);
  kt_put_string(&unit, output.ptx);
  *name = output.symbol, *code = (kt_bytes){unit.data, unit.size};
  return NULL;
}

/* Kernels that were written for Kernel Tuner keep their own defaults under `#ifndef kernel_tuner`.
 */
static kt_status build(kt_kernel_measurer *m, kt_arena *arena, int slot,
                       const kt_schedule *schedule) {
  const kt_own_kernel *kernel = m->kernel;
  int choices[KT_MOST_PARAMETERS];
  kt_kernel_launch launch;
  kt_choices_of_schedule(m->space, schedule, choices);
  KT_TRY(kt_kernel_launch_of(arena, kernel, choices, &launch));
  const char *name = kernel->identity.name,
             *source = kt_format(arena, "#define KERNTUNE_TUNING 1\n#define kernel_tuner 1\n%s%s",
                                 kt_definitions(arena, kernel->space.parameters, choices),
                                 kernel->source);
  kt_bytes code = {source, strlen(source)};
  if (kernel->backend == KT_CUDA) KT_TRY(compile_cuda(m, arena, &name, &code));
  kt_text request = kt_begin_request(arena, KT_BUILD);
  kt_put_integer(&request, slot);
  kt_put_string(&request, name);
  kt_put_bytes(&request, code);
  kt_put_kernel_launch(&request, &launch, kernel->arguments.count);
  m->builds++;
  return kt_runner_call(
      m->runner, &request,
      m->build_seconds > 0 ? build_grace + patience * m->build_seconds : first_timeout, NULL);
}

/* An OpenCL driver may finish compiling in the first run. */
static double run_timeout(const kt_kernel_measurer *m, int runs) {
  if (m->check_seconds == 0) return first_timeout;
  return run_grace + patience * (runs * m->check_seconds +
                                 (m->kernel->backend == KT_OPENCL) * m->build_seconds);
}

static kt_status verify(kt_kernel_measurer *m, kt_arena *arena, int slot, bool gives_reference,
                        kt_kernel_verdict *verdict) {
  kt_text request = kt_begin_request(arena, KT_VERIFY);
  kt_put_integer(&request, slot);
  kt_put_integer(&request, gives_reference);
  kt_reader reply;
  KT_TRY(kt_runner_call(m->runner, &request, run_timeout(m, 1), &reply));
  const char *fault = kt_get_string(&reply);
  bool has_damaged_memory = kt_get_integer(&reply, 0, 1);
  verdict->seconds = kt_get_timing(arena, &reply, 0).total;
  KT_TRY(kt_runner_check(m->runner, &reply));
  if (*fault) verdict->outcome = KT_TRIAL_WRONG, verdict->message = kt_printable(arena, fault);
  if (has_damaged_memory) kt_runner_kill(m->runner);
  return NULL;
}

kt_status kt_check_configuration(kt_kernel_measurer *m, kt_arena *arena, int slot,
                                 kt_kernel_verdict *verdict) {
  *verdict = (kt_kernel_verdict){.message = ""};
  kt_schedule usual = kt_schedule_of_choices(m->space, m->kernel->default_choices);
  double start = kt_now();
  KT_TRY(blame(arena, verify(m, arena, slot, kt_schedule_equal(&m->slots[slot], &usual), verdict),
               KT_TRIAL_UNLAUNCHED, verdict));
  if (verdict->outcome) m->slots[slot] = (kt_schedule){0};
  if (verdict->outcome != KT_TRIAL_HUNG && verdict->seconds > 0 && m->check_seconds == 0)
    m->check_seconds = kt_now() - start;
  return NULL;
}

kt_status kt_load_configuration(kt_kernel_measurer *m, kt_arena *arena, int slot,
                                const kt_schedule *schedule, kt_kernel_verdict *verdict) {
  *verdict = (kt_kernel_verdict){.message = ""};
  if (kt_schedule_equal(&m->slots[slot], schedule)) return NULL;
  m->slots[slot] = (kt_schedule){0};
  double start = kt_now();
  KT_TRY(blame(arena, build(m, arena, slot, schedule), KT_TRIAL_UNBUILT, verdict));
  if (verdict->outcome) return NULL;
  m->build_seconds = fmax(m->build_seconds, kt_now() - start);
  m->slots[slot] = *schedule;
  return kt_check_configuration(m, arena, slot, verdict);
}

static kt_status sample(kt_kernel_measurer *m, kt_arena *arena, const int *slots, int count,
                        int rounds, double **seconds) {
  kt_text request = kt_begin_request(arena, KT_SAMPLE);
  kt_put_integer(&request, rounds);
  kt_put_integer(&request, count);
  for (int i = 0; i < count; i++) kt_put_integer(&request, slots[i]);
  kt_reader reply;
  KT_TRY(kt_runner_call(m->runner, &request, run_timeout(m, rounds * count) + run_grace * count,
                        &reply));
  for (int i = 0; i < count; i++) seconds[i] = KT_NEW(arena, double, rounds);
  for (int i = 0; i < rounds * count; i++)
    seconds[i % count][i / count] = kt_get_timing(arena, &reply, 0).total;
  return kt_runner_check(m->runner, &reply);
}

kt_status kt_sample_configurations(kt_kernel_measurer *m, kt_arena *arena, const int *slots,
                                   int count, int rounds, double **seconds,
                                   kt_kernel_verdict *verdict) {
  return blame(arena, sample(m, arena, slots, count, rounds, seconds), KT_TRIAL_UNLAUNCHED,
               verdict);
}
