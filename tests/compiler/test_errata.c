/* The link of Arm code breaks up the sequence of the Cortex-A53's erratum 843419. */
#include <string.h>

#include "base/file.h"
#include "base/process.h"
#include "compiler/codegen/codegen.h"
#include "runtime/cpu/host.h"
#include "tests/support/check.h"

/* An ADRP in a page's last two words, a load, and a load through the ADRP's register. */
static const char source[] = ".section .rodata\n.balign 8\ntable: .quad 0\n"
                             ".text\n.balign 4096\n.globl k0\nk0: .rept 1022\nnop\n.endr\n"
                             "adrp x0, table\nldr x1, [x1]\nldr x0, [x0, :lo12:table]\nret\n";

static void the_second_load_becomes_a_branch(void **state) {
  kt_arena *arena = *state;
  const char *folder = kt_temporary_folder(arena);
  const char *in = kt_format(arena, "%s/k.s", folder), *out = kt_format(arena, "%s/k.o", folder);
  assert_ok(kt_write_file(arena, in, (kt_bytes){source, strlen(source)}));
  const kt_generator *generator = NULL;
  kt_status absence = kt_run_program((const char *[]){"aarch64-linux-gnu-as", in, "-o", out, NULL});
  if (!absence) absence = kt_generator_for(KT_CPU, &generator);
  kt_status_free(absence);
  if (absence) {
    skip();
    return;
  }

  kt_target target;
  void *toolchain;
  kt_bytes object, unit;
  assert_ok(kt_target_parse(arena, "llvm -mtriple=aarch64-linux-gnu", &target));
  assert_ok(generator->open(arena, &target, &toolchain));
  assert_ok(kt_read_file(arena, out, &object));
  assert_ok(generator->link(arena, toolchain, &object, 1, 1, &unit));

  kt_code_handle *code;
  assert_ok(kt_cpu_driver.load(NULL, unit, KT_LOADED_ONCE, &code));
  const uint32_t *image = ((const kt_memory *)code)->handle;
  const uint32_t *adrp = image + image[0] / sizeof *image + 1022;
  assert_int_equal((uintptr_t)adrp % 4096, 0xff8); /* where the linker took it to be */
  assert_int_equal(adrp[0] & 0x9f000000, 0x90000000);
  assert_int_equal(adrp[2] & 0xfc000000, 0x14000000);
  const uint32_t *moved = adrp + 2 + (adrp[2] & 0x3ffffff);
  assert_true(moved + 2 <= image + unit.size / sizeof *image);
  assert_int_equal(moved[0] & 0xffc003ff, 0xf9400000); /* ldr x0, [x0, ...] */
  kt_cpu_driver.unload(NULL, code);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_second_load_becomes_a_branch)};
  return kt_run_tests(tests, KT_COUNT(tests));
}
