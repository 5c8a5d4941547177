/* Linking through a folder of temporary files. */
#include "compiler/codegen/llvm/link.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/process.h"

static void remove_file(void *path) {
  unlink(path);
}

static void remove_folder(void *path) {
  rmdir(path);
}

static const char *file_in(kt_arena *arena, const char *folder, const char *name) {
  char *path = kt_format(arena, "%s/%s", folder, name);
  kt_arena_defer(arena, remove_file, path);
  return path;
}

static kt_status put(const char *path, kt_bytes contents) {
  int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  bool is_written = file >= 0 && kt_write_all(file, contents.data, contents.size);
  kt_status status =
      is_written ? NULL : kt_fail_errno("cannot write %s; set TMPDIR to a folder with room", path);
  if (file >= 0) close(file);
  return status;
}

/* The image starts at address 0 with the table of entries, so each address is also an offset. */
static kt_bytes script_for(kt_arena *arena, int entries) {
  kt_text script = {.arena = arena};
  kt_append(&script, "SECTIONS {\n. = 0;\n.text : {\n");
  for (int i = 0; i < entries; i++) kt_append(&script, "LONG(DEFINED(k%d) ? k%d : -1)\n", i, i);
  kt_append(&script,
            "*(.rodata*) *(.text*)\n}\n/DISCARD/ : { *(.eh_frame*) *(.comment) *(.note*) }\n}\n");
  return (kt_bytes){script.data, script.size};
}

static kt_status link_in(kt_arena *arena, bool is_arm, const kt_bytes *objects, int count,
                         int entries, const char **image) {
  const char *parent = getenv("TMPDIR");
  char *folder = kt_format(arena, "%s/kerntune-XXXXXX", parent && *parent ? parent : "/tmp");
  if (!mkdtemp(folder))
    return kt_fail_errno("cannot make %s; set TMPDIR to a writable folder", folder);
  kt_arena_defer(arena, remove_folder, folder);

  const char *script = file_in(arena, folder, "script");
  *image = file_in(arena, folder, "image");
  KT_TRY(put(script, script_for(arena, entries)));
  const char *linker = access(KT_LINKER, X_OK) == 0 ? KT_LINKER : "ld.lld";
  const char *options[] = {
      linker, "--oformat=binary", "--threads=1", "--entry=0", "-T", script, "-o", *image};
  const char **command = KT_NEW(arena, const char *, KT_COUNT(options) + count + 2);
  for (int i = 0; i < KT_COUNT(options); i++) command[i] = options[i];
  for (int i = 0; i < count; i++) {
    command[KT_COUNT(options) + i] = file_in(arena, folder, kt_format(arena, "%d.o", i));
    KT_TRY(put(command[KT_COUNT(options) + i], objects[i]));
  }
  /* This erratum depends on where code lies in its 4 KiB page, and an image is mapped at the start
   * of one. */
  if (is_arm) command[KT_COUNT(options) + count] = "--fix-cortex-a53-843419";
  return kt_annotate(kt_run_program(command),
                     "cannot link the generated code with lld (Debian: lld-19)");
}

kt_status kt_link_image(kt_arena *arena, bool is_arm, const kt_bytes *objects, int count,
                        int entries, kt_bytes *unit) {
  kt_arena *files = kt_arena_child(arena);
  const char *image = NULL;
  kt_status status = link_in(files, is_arm, objects, count, entries, &image);
  if (!status) status = kt_read_file(arena, image, unit);
  kt_arena_destroy(files);
  return status;
}
